/* QEMU's virt board, with a 32-bit RISC-V core in machine mode. */
#include "board.h"

#define WITH_CSR(text) ".option push\n.option arch, +zicsr\n" text "\n.option pop\n"

__asm__(".pushsection .vectors, \"ax\"\n"
        ".global reset\n"
        "reset: la sp, stack_top\n"
        "    la tp, tls_start\n"
        "    la t0, 1f\n" WITH_CSR("csrw mtvec, t0") "tail board_start\n"
        ".balign 4\n"
        "1:  tail board_fault\n"
        ".popsection");

uintptr_t board_host(uintptr_t operation, uintptr_t argument)
{
    register uintptr_t a0 __asm__("a0") = operation, a1 __asm__("a1") = argument;
    /* The host knows the call by these three, uncompressed and in one page. */
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli zero, zero, 31\n ebreak\n srai zero, zero, 7\n.option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}

struct board_time board_now(void)
{
    uint32_t low, high, again;
    do __asm__ volatile(WITH_CSR("csrr %0, minstreth\n csrr %1, minstret\n csrr %2, minstreth")
                        : "=r"(high), "=r"(low), "=r"(again));
    while (high != again);
    return (struct board_time){low, high << 8 | low >> 24};
}

void board_spin(uint32_t rounds)
{
    __asm__ volatile("1: addi %0, %0, -1\n bnez %0, 1b" : "+r"(rounds));
}

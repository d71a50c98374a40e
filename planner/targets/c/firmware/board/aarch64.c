/* QEMU's virt board, with a 64-bit Arm core at exception level 1. */
#include "board.h"

/* Vector registers are turned on, and so is a map of the second gigabyte onto itself: without one,
 * all memory is a device's, where an unaligned access is a fault. */
__asm__(".pushsection .vectors, \"ax\"\n"
        ".balign 2048\n"
        ".global reset\n"
        "reset: ldr x0, =stack_top\n mov sp, x0\n"
        "    ldr x0, =tls_start - 16\n msr tpidr_el0, x0\n"
        "    adr x0, reset\n msr vbar_el1, x0\n"
        "    mov x0, #3 << 20\n msr cpacr_el1, x0\n"
        "    mov x0, #0xFF\n msr mair_el1, x0\n"
        "    ldr x0, =0x803520\n msr tcr_el1, x0\n" /* 32-bit addresses, in cached 4 KiB pages */
        "    adr x0, 1f\n msr ttbr0_el1, x0\n isb\n"
        "    mrs x0, sctlr_el1\n orr x0, x0, #1\n msr sctlr_el1, x0\n isb\n"
        "    b board_start\n"
        ".ltorg\n"
        ".balign 64\n"
        "1:  .quad 0, 0x40000701, 0, 0\n"
        ".org 0x200\n"
        "    b board_fault\n"
        ".popsection");

uintptr_t board_host(uintptr_t operation, uintptr_t argument)
{
    register uintptr_t x0 __asm__("x0") = operation, x1 __asm__("x1") = argument;
    __asm__ volatile("hlt 0xF000" : "+r"(x0) : "r"(x1) : "memory");
    return x0;
}

struct board_time board_now(void)
{
    uint64_t ticks;
    __asm__ volatile("isb\n mrs %0, cntvct_el0" : "=r"(ticks));
    return (struct board_time){(uint32_t)ticks, (uint32_t)(ticks >> 20)};
}

void board_spin(uint32_t rounds)
{
    __asm__ volatile("1: subs %w0, %w0, #1\n b.ne 1b" : "+r"(rounds) : : "cc");
}

/* The toolchain's C library is Linux's. Its own versions of the rest need its start-up code. */
#pragma GCC optimize("no-tree-loop-distribute-patterns")

typedef struct __attribute__((may_alias)) {
    unsigned char bytes[16];
} chunk;

void *memmove(void *to, const void *from, size_t bytes)
{
    unsigned char *y = to;
    const unsigned char *x = from;
    if ((uintptr_t)y - (uintptr_t)x < bytes) {
        while (bytes--) y[bytes] = x[bytes];
        return to;
    }
    for (; bytes >= sizeof(chunk); bytes -= sizeof(chunk), x += sizeof(chunk), y += sizeof(chunk)) {
        chunk held = *(const chunk *)x;
        *(chunk *)y = held;
    }
    while (bytes--) *y++ = *x++;
    return to;
}

void *memcpy(void *to, const void *from, size_t bytes) __attribute__((alias("memmove")));

void *memset(void *to, int value, size_t bytes)
{
    unsigned char *y = to;
    chunk filled;
    for (size_t i = 0; i < sizeof filled; i++) filled.bytes[i] = (unsigned char)value;
    for (; bytes >= sizeof filled; bytes -= sizeof filled, y += sizeof filled) *(chunk *)y = filled;
    while (bytes--) *y++ = (unsigned char)value;
    return to;
}

int memcmp(const void *first, const void *second, size_t bytes)
{
    const unsigned char *a = first, *b = second;
    for (; bytes; bytes--, a++, b++)
        if (*a != *b) return *a - *b;
    return 0;
}

size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

const uintptr_t __stack_chk_guard = 0x5AC3;
void __stack_chk_fail(void) { board_fault(); }

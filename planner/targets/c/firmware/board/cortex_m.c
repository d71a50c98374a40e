/* Arm's MPS2 and MPS3 boards, with any Cortex-M. */
#include "board.h"

/* From board.ld. */
extern uint32_t stack_top[];
extern const volatile struct {
    uint32_t others[5], hundredths, counter;
} board_fpga;

void reset(void);

uintptr_t board_host(uintptr_t operation, uintptr_t argument)
{
    register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

struct board_time board_now(void)
{
    return (struct board_time){board_fpga.counter, board_fpga.hundredths};
}

void board_spin(uint32_t rounds)
{
    __asm__ volatile(".syntax unified\n1: subs %0, #1\n bne 1b" : "+l"(rounds) : : "cc");
}

void reset(void)
{
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: turn the floating-point unit on */
#endif
#ifndef __ARM_FEATURE_UNALIGNED
    *(volatile uint32_t *)0xE000ED14 |= 1u << 3; /* CCR: trap unaligned accesses, as an M0+ does */
#endif
    __asm__ volatile("dsb; isb" ::: "memory");
    board_start();
}

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, board_fault, board_fault};

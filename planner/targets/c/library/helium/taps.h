/* Sums the taps of a depthwise convolution with Helium, for patches.h. Eight channels are widened
 * to 16 bits as they are loaded. Their products have 32, so the even and the odd ones are apart. */
#ifndef KERNELS_HELIUM_TAPS_H
#define KERNELS_HELIUM_TAPS_H

#include "patches.h"

#define TAP_LANES 8

#if !HAS_HELIUM
#include "scalar/taps.h"
#else

/* Sums are in q0 and q1. r1 walks in the inputs by r4, r2 in the weights, and r7 is the zero point.
 * Products and other instructions take turns, since the core overlaps them. */
#define TAP                                                                                        \
    "vldrb.s16 q2, [r1]\n vsub.i16 q2, q2, r7\n vldrb.s16 q3, [r2], #8\n"                          \
    "vmullb.s16 q4, q2, q3\n vadd.i32 q0, q0, q4\n"                                                \
    "vmullt.s16 q4, q2, q3\n vadd.i32 q1, q1, q4\n add r1, r4\n"

/* r8 to r11 are this group's inputs, weights, bias and sums, and r12 is the end of its bias. r3 and
 * r5 take the inputs and the weights from a row's end to the next's start. The stack has the rows,
 * the columns, the patches, the pixels that are left, and this pixel's inputs and sums. */
#define SUM_TAPS(ROWS)                                                                             \
    __asm__("push {r4-r11, lr}\n vpush {d8, d9}\n"                                                 \
            "ldm r0, {r1-r12}\n ldr lr, [r0, #48]\n"                                               \
            "push {r8, r11}\n push {r0, lr}\n push {r1, r2}\n"                                     \
            "mls r3, r2, r4, r3\n sub r5, r5, r2, lsl #3\n add r12, r10, r12, lsl #5\n"            \
            "1: vld20.32 {q0, q1}, [r10]\n vld21.32 {q0, q1}, [r10]!\n"                            \
            "mov r1, r8\n mov r2, r9\n" ROWS                                                       \
            "vst20.32 {q0, q1}, [r11]\n vst21.32 {q0, q1}, [r11]!\n"                               \
            "add r8, #8\n add r9, r6\n"                                                            \
            "cmp r10, r12\n bne 1b\n"                                                              \
            "add lr, sp, #8\n ldm lr, {r0, r1, r8, r11}\n"                                         \
            "ldrd r9, r10, [r0, #52]\n add r8, r9\n add r11, r11, r10, lsl #2\n"                   \
            "ldrd r9, r10, [r0, #32]\n subs r1, #1\n"                                              \
            "stm lr, {r0, r1, r8, r11}\n bne 1b\n"                                                 \
            "add sp, #24\n vpop {d8, d9}\n pop {r4-r11, pc}")

/* For whole rows of three taps. */
ASSEMBLY void sum_threes(const struct patches *patches PASSED)
{
    SUM_TAPS("ldr lr, [sp]\n"
             "2:\n" TAP TAP TAP "add r1, r3\n le lr, 2b\n");
}

ASSEMBLY void sum_any(const struct patches *patches PASSED)
{
    SUM_TAPS("ldr r0, [sp]\n"
             "2: ldr lr, [sp, #4]\n"
             "3:\n" TAP "le lr, 3b\n"
             "add r1, r3\n add r2, r5\n subs r0, #1\n bne 2b\n");
}

HOT void sum_taps(const struct patches *patches)
{
    if (patches->columns == 3 && patches->weight_row_step == 3 * TAP_LANES) sum_threes(patches);
    else sum_any(patches);
}

#endif
#endif

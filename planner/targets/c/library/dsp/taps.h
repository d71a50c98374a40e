/* Sums the taps of a depthwise convolution with Arm's DSP extension, for patches.h. A word holds
 * four channels, whose inputs lose their zero point as they are widened. */
#ifndef KERNELS_DSP_TAPS_H
#define KERNELS_DSP_TAPS_H

#include "patches.h"

#define TAP_LANES 4

#if !HAS_DSP
#include "scalar/taps.h"
#else

/* Sums are in r0 to r3, and the negated zero point in both halves of r4. r6 walks in the weights,
 * r7 is the step between columns, and lr counts rows. */
#define TAP(input)                                                                                 \
    "ldr r8, " input "\n ldr r9, [r6], #4\n"                                                       \
    "sxtab16 r10, r4, r8\n sxtab16 r8, r4, r8, ror #8\n"                                           \
    "sxtb16 r11, r9\n sxtb16 r9, r9, ror #8\n"                                                     \
    "smlabb r0, r10, r11, r0\n smlabb r1, r8, r9, r1\n"                                            \
    "smlatt r2, r10, r11, r2\n smlatt r3, r8, r9, r3\n"

/* The stack has, by offset:
 *    0  columns, and what takes the inputs and the weights from a row's end to the next's start
 *   12  this group's inputs, weights, bias and sums; the end of its bias; its step; and the rows
 *   40  the patches, the pixels that are left, and this pixel's inputs and sums */
#define SUM_TAPS(ROWS)                                                                             \
    __asm__("push {r4-r11, lr}\n"                                                                  \
            "ldr r1, [r0, #48]\n ldr r2, [r0, #28]\n ldr r3, [r0, #40]\n push {r0-r3}\n"           \
            "ldm r0, {r1-r12}\n"                                                                   \
            "mov lr, r1\n add r11, r10, r12, lsl #4\n push {r6, lr}\n push {r11}\n sub sp, #16\n"  \
            "mov r12, r3\n mls r3, r2, r4, r3\n sub r5, r5, r2, lsl #2\n push {r2, r3, r5}\n"      \
            "negs r1, r7\n mov r7, r4\n pkhbt r4, r1, r1, lsl #16\n"                               \
            "mov r5, r8\n ldr r10, [r0, #40]\n"                                                    \
            "1: ldrd r6, r9, [r0, #32]\n"                                                          \
            "2: ldm r9!, {r0-r3}\n strd r5, r6, [sp, #12]\n strd r9, r10, [sp, #20]\n" ROWS        \
            "add r8, sp, #12\n ldm r8, {r5, r6, r9, r10, r11}\n ldrd r8, lr, [sp, #32]\n"          \
            "stm r10!, {r0-r3}\n adds r5, #4\n add r6, r8\n"                                       \
            "cmp r9, r11\n bne 2b\n"                                                               \
            "add r8, sp, #40\n ldm r8, {r0, r1, r5, r10}\n ldrd r2, r3, [r0, #52]\n"               \
            "add r5, r2\n add r10, r10, r3, lsl #2\n subs r1, #1\n"                                \
            "stm r8, {r0, r1, r5, r10}\n bne 1b\n"                                                 \
            "add sp, #56\n pop {r4-r11, pc}")

/* For whole rows of three taps. r12 is the step between rows. */
ASSEMBLY void sum_threes(const struct patches *patches PASSED)
{
    SUM_TAPS("3:\n" TAP("[r5]") TAP("[r5, r7]") TAP("[r5, r7, lsl #1]")
             "add r5, r12\n subs lr, #1\n bne 3b\n");
}

/* r12 counts columns. */
ASSEMBLY void sum_any(const struct patches *patches PASSED)
{
    SUM_TAPS("ldr r12, [sp]\n"
             "3:\n" TAP("[r5]") "add r5, r7\n subs r12, #1\n bne 3b\n"
             "ldr r12, [sp]\n ldrd r8, r9, [sp, #4]\n add r5, r8\n add r6, r9\n"
             "subs lr, #1\n bne 3b\n");
}

HOT void sum_taps(const struct patches *patches)
{
    if (patches->columns == 3 && patches->weight_row_step == 3 * TAP_LANES) sum_threes(patches);
    else sum_any(patches);
}

#endif
#endif

/* Scales four values at a time, for scaling.h. Each loop's tail is predicated. */
#ifndef KERNELS_HELIUM_RESULTS_H
#define KERNELS_HELIUM_RESULTS_H

#include "scaling.h"

#if !HAS_HELIUM
#include "scalar/results.h"
#else

#define ONLY_SATURATES 1
#define SCALES_FLOATS (__ARM_FEATURE_MVE & 2)

/* Each scales q0. The shift rounds halves up, so a negative value first loses one. */
#define QUICKLY(value, shift)                                                                      \
    "vqrdmulh.s32 q0, q0, " value "\n vshr.s32 q1, q0, #31\n vadd.i32 q0, q0, q1\n"                \
    "vrshl.s32 q0, " shift "\n"
#define SCALE_QUICK QUICKLY("q2", "q0, q3")
#define SCALE_RECTIFIED "vqrdmulh.s32 q0, q0, q2\n vrshl.s32 q0, q0, q3\n"
#define SCALE_FLOAT "vcvt.f32.s32 q0, q0\n vmul.f32 q0, q0, q2\n vcvtn.s32.f32 q0, q0\n"

#define STORE(zero_point, y)                                                                       \
    "vqadd.s32 q0, q0, " zero_point "\n vqmovnb.s32 q0, q0\n vqmovnb.s16 q0, q0\n"                 \
    "vstrb.32 q0, [" y "], #4\n"

/* A block's multipliers are at r4 and its shifts at r5. q2 and q3 get them as Helium takes them. */
#define LOAD_FLOAT "vldrw.32 q2, [r4], #16\n"
#define LOAD_QUICK LOAD_FLOAT "vshr.u32 q2, q2, #1\n vldrb.s32 q3, [r5], #4\n vmvn q3, q3\n"
#define LOAD_RECTIFIED LOAD_QUICK

#define PIXEL(SCALE, sums, y) "vldrw.32 q0, [" sums "], #16\n" SCALE STORE("r3", y)
#define POINT_1 ""
#define POINT_3                                                                                    \
    "ldrd r6, r7, [r0, #28]\n add r0, r1, r6, lsl #2\n add r12, r0, r6, lsl #2\n"                  \
    "adds r6, r2, r7\n add r7, r6\n"
#define PIXELS_1(SCALE) PIXEL(SCALE, "r1", "r2")
#define PIXELS_3(SCALE) PIXELS_1(SCALE) PIXEL(SCALE, "r0", "r6") PIXEL(SCALE, "r12", "r7")

#define STORE_FUNCTION(name, pixels, ROUNDING)                                                     \
    ASSEMBLY void name(const struct block *b PASSED, const int32_t *sums PASSED, int8_t *y PASSED) \
    {                                                                                              \
        __asm__("push {r4-r7, lr}\n ldm r0, {r3-r5}\n ldr r3, [r3, #4]\n ldr lr, [r0, #24]\n"      \
                POINT_##pixels "dlstp.32 lr, lr\n"                                                 \
                "1:\n" LOAD_##ROUNDING PIXELS_##pixels(SCALE_##ROUNDING) "letp lr, 1b\n"           \
                "pop {r4-r7, pc}");                                                                \
    }

HOT void clamp_row(int8_t *y, int32_t count, int32_t low, int32_t high)
{
    __asm__ volatile("vdup.8 q1, %2\n vdup.8 q2, %3\n dlstp.8 lr, %1\n"
                     "1: vldrb.8 q0, [%0]\n vmax.s8 q0, q0, q1\n vmin.s8 q0, q0, q2\n"
                     "vstrb.8 q0, [%0], #16\n letp lr, 1b"
                     : "+r"(y)
                     : "r"(count), "r"(low), "r"(high)
                     : "lr", "q0", "q1", "q2", "memory");
}

/* r0 to r12 are the fields of a `struct pair`, with each scale as Helium takes it. */
#define PAIR(COMBINE)                                                                              \
    __asm__("push {r4-r11, lr}\n ldr lr, [r0, #52]\n ldm r0, {r0-r12}\n"                           \
            "lsrs r5, #1\n mvns r6, r6\n lsr r11, r11, #1\n mvn r12, r12\n"                        \
            "dlstp.32 lr, lr\n"                                                                    \
            "1: vldrb.s32 q2, [r0], #4\n vsub.i32 q2, q2, r3\n"                                    \
            "vldrb.s32 q0, [r1], #4\n vsub.i32 q0, q0, r4\n" COMBINE QUICKLY("r5", "r6")           \
                STORE("r7", "r2") "letp lr, 1b\n pop {r4-r11, pc}")

#ifdef WITH_PAIRS
ASSEMBLY void add_row(const struct pair *pair PASSED)
{
    PAIR("vshl.s32 q0, r10\n" QUICKLY("r11", "r12") "vmul.i32 q0, q0, r9\n vmla.s32 q0, q2, r8\n");
}

ASSEMBLY void multiply_row(const struct pair *pair PASSED) { PAIR("vmul.i32 q0, q0, q2\n"); }
#endif

#endif
#endif

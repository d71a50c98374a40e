/* Multiplies a tile with Helium, for tile.h. Each filter's weights are one row. The loop's tail
 * predication stops at the part's last value, so nothing is padded or read beyond it. */
#ifndef KERNELS_HELIUM_MULTIPLY_H
#define KERNELS_HELIUM_MULTIPLY_H

#include "tile.h"

#define TILE_FILTERS 32
#define TILE_DEPTH 96
#define TILE_PART 96
#define DEPTH_STEP 1
#define PAIRS_INTERLEAVE 0

#include "pointed.h"

#if !HAS_HELIUM

OWN_FRAME void multiply_one(const struct tile *tile)
{
    for (int32_t i = 0; i < tile->pixels; i++) {
        int32_t *sums = tile->sums + i * TILE_FILTERS;
        for (int32_t filter = 0; filter < 2 * tile->pairs; filter++) {
            const int8_t *w = tile->weights + filter * tile->filter_bytes;
            uint32_t sum = (uint32_t)(tile->bias ? tile->bias[filter] : sums[filter]);
            for (int32_t k = 0; k < tile->depth; k++) sum += (uint32_t)(tile->x[i][k] * w[k]);
            sums[filter] = (int32_t)sum;
        }
    }
}

#define multiply_two multiply_one
#define multiply_three multiply_one

#else

#if VALUE_BITS == 8
#define BITS "8"
#define LOAD_X(q, r) "vldrb.8 " #q ", [" #r "], #16\n"
#define LOAD_W(q, r) "vldrb.8 " #q ", [" #r "], #16\n"
#else
#define BITS "16"
#define LOAD_X(q, r) "vldrh.16 " #q ", [" #r "], #16\n"
#define LOAD_W(q, r) "vldrb.s16 " #q ", [" #r "], #8\n"
#endif
#define ADD(sum, w, x) "vmladava.s" BITS " " #sum ", " #w ", " #x "\n"

/* Sums must be in even registers, by pixel and then filter. r1 and r3 walk in two filters; r5, r7
 * and r9 in the windows; and r11 in the sums. On the stack are the weights to skip, the sums' end,
 * how far the bias is from them, the windows and the depth. Loads and products take turns, since
 * the core overlaps them. */
#define MULTIPLY(STEP, LOAD, LOAD_BIAS, STORE)                                                     \
    __asm__("push {r4-r11, lr}\n"                                                                  \
            "ldm r0, {r1-r10}\n"                                                                   \
            "mov r12, r4\n mov r11, r5\n"                                                          \
            "add r0, r4, #128 / " BITS " - 1\n bic r0, r0, #128 / " BITS " - 1\n"                  \
            "rsb r0, r0, r2, lsl #1\n"                                                             \
            "movs r4, r6\n it ne\n subne r4, r5\n"                                                 \
            "add r6, r5, r3, lsl #3\n adds r3, r1, r2\n mov r2, r6\n"                              \
            "mov r5, r8\n mov r7, r9\n mov r9, r10\n"                                              \
            "push {r0, r2, r4, r5, r7, r9, r12}\n"                                                 \
            "1: cbnz r4, 3f\n" LOAD "b 4f\n"                                                       \
            "3: add r4, r11\n" LOAD_BIAS                                                           \
            "4: dlstp." BITS " lr, r12\n"                                                          \
            "2:\n" STEP "letp lr, 2b\n" STORE "strd r0, r2, [r11], #8\n"                           \
            "ldm sp, {r0, r2, r4, r5, r7, r9}\n"                                                   \
            "add r1, r0\n add r3, r0\n"                                                            \
            "cmp r11, r2\n bne 1b\n"                                                               \
            "add sp, #28\n pop {r4-r11, pc}")

#define FIRST_PIXEL LOAD_W(q0, r1) LOAD_X(q2, r5) ADD(r0, q0, q2) LOAD_W(q1, r3) ADD(r2, q1, q2)
#define SECOND_PIXEL LOAD_X(q3, r7) ADD(r4, q0, q3)
#define THIRD_PIXEL ADD(r8, q0, q2) ADD(r10, q1, q2)

ASSEMBLY void multiply_three(const struct tile *tile PASSED)
{
    MULTIPLY(FIRST_PIXEL SECOND_PIXEL LOAD_X(q2, r9) ADD(r6, q1, q3) THIRD_PIXEL,
             "ldrd r0, r2, [r11]\n ldrd r4, r6, [r11, #128]\n ldrd r8, r10, [r11, #256]\n",
             "ldrd r0, r2, [r4]\n ldrd r8, r10, [r4]\n ldrd r4, r6, [r4]\n",
             "strd r4, r6, [r11, #128]\n strd r8, r10, [r11, #256]\n");
}

ASSEMBLY void multiply_two(const struct tile *tile PASSED)
{
    MULTIPLY(FIRST_PIXEL SECOND_PIXEL ADD(r6, q1, q3),
             "ldrd r0, r2, [r11]\n ldrd r4, r6, [r11, #128]\n",
             "ldrd r0, r2, [r4]\n ldrd r4, r6, [r4]\n", "strd r4, r6, [r11, #128]\n");
}

ASSEMBLY void multiply_one(const struct tile *tile PASSED)
{
    MULTIPLY(FIRST_PIXEL, "ldrd r0, r2, [r11]\n", "ldrd r0, r2, [r4]\n", "");
}

typedef char rows_of_sums_are_128_bytes[TILE_FILTERS == 32 ? 1 : -1];

#endif
#endif

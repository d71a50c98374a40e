/* scalar/multiply.h for an M0, where a compiler keeps the sums on the stack: only eight registers
 * can multiply or load. The other six can still be added to, which is all that a sum needs. */
#ifndef KERNELS_THUMB1_H
#define KERNELS_THUMB1_H

#include "tile.h"

/* r0 to r2 are the windows' ends, and r3 counts up to zero from before them. r4 walks in the
 * weights. EACH(offset, sums) multiplies one value of each window by one weight. */
#define PRODUCT(x, sum) "ldrsb r6, [" x ", r3]\n muls r6, r5, r6\n add " sum ", r6\n"
#define EACH_1(offset, a, b, c) "ldrb r5, [r4, #" #offset "]\n sxtb r5, r5\n" PRODUCT("r0", a)
#define EACH_2(offset, a, b, c) EACH_1(offset, a, b, c) PRODUCT("r1", b)
#define EACH_3(offset, a, b, c) EACH_2(offset, a, b, c) PRODUCT("r2", c)
#define BOTH(EACH, offset)                                                                         \
    EACH(offset, "r8", "r10", "r12") EACH(offset + 1, "r9", "r11", "lr") "adds r3, #1\n"

/* `sums` is [3][2], whatever the count of pixels. */
#define PAIR_FUNCTION(name, EACH)                                                                  \
    ASSEMBLY void name(const int8_t *const x[] PASSED, const int8_t *weights PASSED,               \
                       int32_t depth PASSED, int32_t *sums PASSED)                                 \
    {                                                                                              \
        __asm__(".syntax unified\n push {r4-r7, lr}\n"                                             \
                "mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n push {r4-r7}\n"             \
                "mov r7, r3\n ldm r3!, {r4-r6}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n"          \
                "ldm r3!, {r4-r6}\n mov r11, r4\n mov r12, r5\n mov lr, r6\n"                      \
                "mov r4, r1\n mov r3, r2\n ldm r0, {r0-r2}\n"                                      \
                "adds r0, r3\n adds r1, r3\n adds r2, r3\n negs r3, r3\n"                          \
                "1:\n" BOTH(EACH, 0) BOTH(EACH, 4) BOTH(EACH, 2) BOTH(EACH, 6)                     \
                "beq 2f\n adds r4, #8\n b 1b\n"                                                    \
                "2: mov r0, r8\n mov r1, r9\n mov r2, r10\n mov r3, r11\n mov r4, r12\n"           \
                "mov r5, lr\n stm r7!, {r0-r5}\n"                                                  \
                "pop {r4-r7}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n"              \
                "pop {r4-r7, pc}");                                                                \
    }

PAIR_FUNCTION(pair_of_one, EACH_1)
PAIR_FUNCTION(pair_of_two, EACH_2)
PAIR_FUNCTION(pair_of_three, EACH_3)

HOT void multiply_pairs(const struct tile *tile, int pixels)
{
    for (int32_t filter = 0; filter < 2 * tile->pairs; filter += 2) {
        int32_t sums[TILE_PIXELS][2], *to = tile->sums + filter;
        UNROLLED for (int i = 0; i < pixels; i++) {
            const int32_t *from = tile->bias ? tile->bias + filter : to + i * TILE_FILTERS;
            sums[i][0] = from[0], sums[i][1] = from[1];
        }
        (pixels == 3 ? pair_of_three : pixels == 2 ? pair_of_two : pair_of_one)(
            tile->x, tile->weights + filter * tile->filter_bytes, (tile->depth + 3) & -4, sums[0]);
        UNROLLED for (int i = 0; i < pixels; i++)
            to[i * TILE_FILTERS] = sums[i][0], to[i * TILE_FILTERS + 1] = sums[i][1];
    }
}

#endif

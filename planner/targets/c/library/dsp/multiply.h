/* Multiplies a tile with Arm's DSP extension, for tile.h. SMLAD adds two products of 16-bit halves,
 * so the windows are widened once for all the filters, and each word of weights gives one such
 * pair for each of two filters. That is 10 instructions for 12 products. */
#ifndef KERNELS_DSP_MULTIPLY_H
#define KERNELS_DSP_MULTIPLY_H

#include "tile.h"

#define TILE_FILTERS 16
#define TILE_DEPTH 80
#define TILE_PART 64
#define DEPTH_STEP 4

#if !HAS_DSP
#include "scalar/multiply.h"
#else
#define WIDENS 1
#define PAIRS_INTERLEAVE 1

/* Values 0 and 2 of the four at `x`, and values 1 and 3. */
HOT void widen_four(const value *x, uint32_t *even, uint32_t *odd)
{
#if VALUE_BITS == 8
    __asm__("sxtb16 %0, %2\n sxtb16 %1, %2, ror #8" : "=&r"(*even), "=r"(*odd) : "r"(load_word(x)));
#else
    __asm__("pkhbt %0, %2, %3, lsl #16\n pkhtb %1, %3, %2, asr #16"
            : "=&r"(*even), "=r"(*odd)
            : "r"(load_word(x)), "r"(load_word(x + 2)));
#endif
}

/* One window at a time is gathered: into the sums until there are any, and then after a part. */
struct buffers {
    union {
        int32_t sums[SUMS];
        value gathered[TILE_DEPTH / sizeof(value)];
    } first;
    union {
        uint32_t wide[TILE_PIXELS * TILE_DEPTH / sizeof(value) / 2];
        struct {
            uint32_t wide[TILE_PIXELS * TILE_PART / sizeof(value) / 2];
            value gathered[TILE_PART / sizeof(value)];
        } part;
    } then;
};

HOT void use_buffers(struct tile *tile, struct buffers *buffers)
{
    tile->sums = buffers->first.sums, tile->wide = buffers->then.wide;
}

HOT value *gather_buffer(struct buffers *buffers, int32_t pixel, int is_first_part)
{
    return (void)pixel, is_first_part ? buffers->first.gathered : buffers->then.part.gathered;
}

/* As [four values][even or odd][pixel]. */
HOT void widen(const value *x, int32_t depth, uint32_t *to, int pixels)
{
    const value *end = x + ((depth + 3) & -4);
    if ((depth + 3) & 4) widen_four(x, to, to + pixels), x += 4, to += 2 * pixels;
    for (; x != end; x += 8, to += 4 * pixels) {
        widen_four(x, to, to + pixels);
        widen_four(x + 4, to + 2 * pixels, to + 3 * pixels);
    }
}

HOT void take_window(struct tile *tile, int32_t pixel, const value *x)
{
    if (tile->pixels == 3) widen(x, tile->depth, tile->wide + pixel, 3);
    else widen(x, tile->depth, tile->wide + pixel, tile->pixels);
}

HOT int32_t window_value(const struct tile *tile, int32_t pixel, int32_t index)
{
    uint32_t pair = tile->wide[(index / 4 * 2 + index % 2) * tile->pixels + pixel];
    return (int16_t)(pair >> (index & 2) * 8);
}

/* Sums are in r0 to r5, by pixel and then filter. r11 walks to lr in the windows, and r12 walks in
 * the weights. FOUR multiplies four values of each window in LENGTH instructions of 32 bits. The
 * loop has 8 of those, and is entered in the middle so that it ends with the part. On the stack
 * are the sums' address and end, how far the bias is from them, the weights to skip, the entry and
 * the windows. */
#define MULTIPLY(PIXELS, FOUR, LENGTH, LOAD, LOAD_BIAS, STORE)                                     \
    __asm__("push {r4-r11, lr}\n"                                                                  \
            "ldm r0, {r1-r7}\n"                                                                    \
            "mov r12, r1\n mov r11, r7\n"                                                          \
            "adds r4, #3\n lsrs r4, #2\n"                                                          \
            "movs r0, #8 * " #PIXELS "\n mla lr, r4, r0, r11\n"                                    \
            "lsls r2, #1\n sub r9, r2, r4, lsl #3\n"                                               \
            "negs r4, r4\n and r4, r4, #7\n movs r0, #4 * " #LENGTH "\n"                           \
            "adr r10, 2f\n mla r10, r4, r0, r10\n orr r10, r10, #1\n"                              \
            "cbz r6, 0f\n subs r6, r5\n"                                                           \
            "0: mov r7, r6\n mov r6, r5\n add r8, r5, r3, lsl #3\n"                                \
            "push {r6-r11}\n"                                                                      \
            "1: cbz r7, 3f\n add r7, r6\n" LOAD_BIAS "bx r10\n"                                    \
            "3:\n" LOAD "bx r10\n"                                                                 \
            ".balign 4\n"                                                                          \
            "2: .rept 8\n" FOUR ".endr\n"                                                          \
            "cmp r11, lr\n bne 2b\n"                                                               \
            "ldm sp, {r6-r11}\n" STORE "strd r0, r1, [r6], #8\n"                                   \
            "str r6, [sp]\n add r12, r9\n"                                                         \
            "cmp r6, r8\n bne 1b\n"                                                                \
            "add sp, #24\n pop {r4-r11, pc}")

ASSEMBLY void multiply_three(const struct tile *tile PASSED)
{
    MULTIPLY(3,
             ".rept 2\n"
             "ldr r10, [r12], #4\n ldm r11!, {r6-r8}\n"
             "sxtb16 r9, r10\n sxtb16 r10, r10, ror #8\n"
             "smlad r0, r6, r9, r0\n smlad r2, r7, r9, r2\n smlad r4, r8, r9, r4\n"
             "smlad r1, r6, r10, r1\n smlad r3, r7, r10, r3\n smlad r5, r8, r10, r5\n"
             ".endr\n",
             20, "ldrd r0, r1, [r6]\n ldrd r2, r3, [r6, #64]\n ldrd r4, r5, [r6, #128]\n",
             "ldrd r0, r1, [r7]\n ldrd r2, r3, [r7]\n ldrd r4, r5, [r7]\n",
             "strd r2, r3, [r6, #64]\n strd r4, r5, [r6, #128]\n");
}

ASSEMBLY void multiply_two(const struct tile *tile PASSED)
{
    MULTIPLY(2,
             "ldrd r9, r10, [r12], #8\n ldm r11!, {r4-r7}\n"
             "sxtb16 r8, r9\n sxtb16 r9, r9, ror #8\n"
             "smlad r0, r4, r8, r0\n smlad r2, r5, r8, r2\n"
             "smlad r1, r4, r9, r1\n smlad r3, r5, r9, r3\n"
             "sxtb16 r8, r10\n sxtb16 r10, r10, ror #8\n"
             "smlad r0, r6, r8, r0\n smlad r2, r7, r8, r2\n"
             "smlad r1, r6, r10, r1\n smlad r3, r7, r10, r3\n",
             14, "ldrd r0, r1, [r6]\n ldrd r2, r3, [r6, #64]\n",
             "ldrd r0, r1, [r7]\n ldrd r2, r3, [r7]\n", "strd r2, r3, [r6, #64]\n");
}

ASSEMBLY void multiply_one(const struct tile *tile PASSED)
{
    MULTIPLY(1,
             "ldrd r9, r10, [r12], #8\n ldrd r4, r5, [r11], #8\n"
             "sxtb16 r7, r9\n sxtb16 r9, r9, ror #8\n sxtb16 r8, r10\n sxtb16 r10, r10, ror #8\n"
             "smlad r0, r4, r7, r0\n smlad r1, r4, r9, r1\n"
             "smlad r0, r5, r8, r0\n smlad r1, r5, r10, r1\n",
             10, "ldrd r0, r1, [r6]\n", "ldrd r0, r1, [r7]\n", "");
}

typedef char rows_of_sums_are_64_bytes[TILE_FILTERS == 16 ? 1 : -1];

#endif
#endif

/* channels_s8.h in plain C, with one instruction of Arm's DSP extension where there is that. */
#ifndef KERNELS_PORTABLE_BLOCK_S8_H
#define KERNELS_PORTABLE_BLOCK_S8_H

#if KERNELS_ARM_DSP
#include <arm_acle.h>
#endif

#define INTEGER_LANES 1
#define SPILL 0

struct block {
    uint32_t of[BLOCK];
};

INLINE struct block block_of(const int32_t *bias, int32_t count, int width)
{
    struct block block;
    for (int32_t i = 0; i < width; i++) block.of[i] = i < count ? (uint32_t)bias[i] : 0;
    return block;
}

INLINE void add_to_block(struct block *block, int32_t value, int width)
{
    for (int i = 0; i < width; i++) block->of[i] += (uint32_t)value;
}

INLINE void store_results(int8_t *const y[], struct block sums[], const struct channel_tables *t,
                          const struct range_s8 *range, int32_t channel, int32_t count, int pixels,
                          int width)
{
    (void)width;
    for (int i = pixels - 1; i >= 0; i--) {
        for (int32_t f = 0; f < count; f++)
            y[i][channel + f] = channel_result(t, range, channel + f, sums[i].of[f]);
    }
}

typedef int16_t input;

INLINE void copy_inputs(input *to, const int8_t *from, int32_t count)
{
    for (int32_t i = 0; i < count; i++) to[i] = from[i];
}

INLINE void fill_inputs(input *to, int32_t value, int32_t count)
{
    for (int32_t i = 0; i < count; i++) to[i] = (input)value;
}

INLINE void end_inputs(input *end) { (void)end; }

/* sum + x[0] * first + x[1] * second */
INLINE uint32_t add_pair(uint32_t sum, const input *x, int32_t first, int32_t second)
{
#if KERNELS_ARM_DSP
    int32_t pair;
    memcpy(&pair, x, sizeof pair);
    int32_t weights = (int32_t)((uint32_t)second << 16 | ((uint32_t)first & 0xFFFF));
    return (uint32_t)__smlad(pair, weights, (int32_t)sum);
#else
    return sum + (uint32_t)(x[0] * first + x[1] * second);
#endif
}

INLINE void multiply_windows(struct block sums[], const input *x, ptrdiff_t stride, int32_t depth,
                             const int8_t *weights, int32_t count, int pixels, int width)
{
    (void)width;
    for (int32_t filter = 0; filter < count; filter++) {
        uint32_t parts[TILE_PIXELS] = {0};
        for (int32_t at = 0, w = 2 * filter; at < depth; at += 2, w += 2 * count) {
            int32_t first = weights[w], second = weights[w + 1];
            UNROLL for (int i = 0; i < pixels; i++)
                parts[i] = add_pair(parts[i], x + i * stride + at, first, second);
        }
        UNROLL for (int i = 0; i < pixels; i++)
            sums[i].of[filter] += parts[i];
    }
}

#endif

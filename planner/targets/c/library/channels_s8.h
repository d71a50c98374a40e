/* Turning the int32 sums of a block of channels into int8 results.
 *
 * Each instruction set's block_s8.h has the inner loops of the int8 products. Their `width` is a
 * constant, BLOCK or half of it: the channels that are computed, of which `count` are real.
 *
 *   copy_inputs, fill_inputs   put part of a window into a buffer, and may overrun by SPILL values
 *   end_inputs                 marks the window's end
 *   multiply_windows           adds `depth` values of each window times a block of packed weights
 *   add_tap, add_tap_sums      for depthwise windows, where there are vectors
 */
#ifndef KERNELS_CHANNELS_S8_H
#define KERNELS_CHANNELS_S8_H

#include "rescale.h"

#define BLOCK 16
#define TILE_PIXELS 4

/* One of each for every channel. The tuned paths load whole blocks, so at least BLOCK more values
 * follow each table, and the weights too, among the model's constants. */
struct channel_tables {
    const int32_t *bias, *multipliers;
    const int8_t *shifts;
};

enum rounding {
    ROUND_FIXED,
    ROUND_SMALL, /* the same, where no shift is above -2 */
    ROUND_FLOAT  /* a multiplier of 0 has the shift -125, so that its exponent is 0 too */
};

struct range_s8 {
    int32_t zero_point, low, high, rounding;
};

/* Sums are unsigned so that they wrap. This one holds its bias already. */
INLINE int8_t channel_result(const struct channel_tables *t, const struct range_s8 *range,
                             int32_t channel, uint32_t sum)
{
    struct multiplier by = {t->multipliers[channel], t->shifts[channel]};
    int32_t scaled = range->rounding == ROUND_FLOAT ? multiplied_as_float((int32_t)sum, by)
                                                    : multiplied((int32_t)sum, by);
    return (int8_t)clamp_i32((int32_t)((uint32_t)scaled + (uint32_t)range->zero_point), range->low,
                             range->high);
}

#if KERNELS_AVX2
#include "avx2/block_s8.h"
#elif KERNELS_NEON
#include "neon/block_s8.h"
#else
#include "portable/block_s8.h"
#endif

#if INTEGER_LANES > 1
#define SPILL BLOCK

INLINE struct block block_of(const int32_t *bias, int32_t count, int width)
{
    struct block block = {{vi_splat(0)}};
    UNROLL for (int v = 0; v < width / INTEGER_LANES; v++)
        block.of[v] = vi_load(bias + v * INTEGER_LANES);
    return (void)count, block;
}

INLINE void add_to_block(struct block *block, int32_t value, int width)
{
    UNROLL for (int v = 0; v < width / INTEGER_LANES; v++)
        block->of[v] = vi_add(block->of[v], vi_splat(value));
}

INLINE void store_rounded(int8_t *const y[], struct block sums[], const struct channel_tables *t,
                          const struct range_s8 *range, int32_t channel, int32_t count, int pixels,
                          int width, int rounding)
{
    UNROLL for (int v = 0; v < width / INTEGER_LANES; v++) {
        vi values = vi_load(t->multipliers + channel + v * INTEGER_LANES);
        vi shifts = vi_from_s8(t->shifts + channel + v * INTEGER_LANES);
        UNROLL for (int i = 0; i < pixels; i++)
            sums[i].of[v] = scaled(sums[i].of[v], values, shifts, rounding);
    }
    UNROLL for (int i = pixels - 1; i >= 0; i--)
        store_block(y[i] + channel, sums[i], range, count, width, rounding);
}

/* Stores the channels from `channel` on of each pixel. Where two share a place, the first wins. */
INLINE void store_results(int8_t *const y[], struct block sums[], const struct channel_tables *t,
                          const struct range_s8 *range, int32_t channel, int32_t count, int pixels,
                          int width)
{
    if (range->rounding == ROUND_SMALL)
        store_rounded(y, sums, t, range, channel, count, pixels, width, ROUND_SMALL);
    else if (range->rounding == ROUND_FLOAT)
        store_rounded(y, sums, t, range, channel, count, pixels, width, ROUND_FLOAT);
    else store_rounded(y, sums, t, range, channel, count, pixels, width, ROUND_FIXED);
}

#endif

#endif

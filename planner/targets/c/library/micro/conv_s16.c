#include "conv_s16.h"

#define VALUE_BITS 16
#define BLOCK_FILTERS 8 /* few enough for their totals to fit on the stack */
typedef struct kernel_conv_s16 convolution;
typedef uint64_t totals[3][BLOCK_FILTERS];

#include "convolve.h"
#include "wide.h"

HOT void begin(struct work *work)
{
    static const int32_t zeros[BLOCK_FILTERS] = {0};
    work->tile.bias = zeros;
}

/* No part is so deep that its own sums could pass 32 bits. */
HOT void add_part(struct work *work, int32_t filter, int is_first)
{
    const uint64_t *bias = (const uint64_t *)work->tensors[3] + filter;
    multiply_part(work);
    for (int32_t i = 0; i < work->tile.pixels; i++) {
        const uint64_t *from = is_first ? bias : work->totals[i];
        for (int32_t f = 0; f < 2 * work->tile.pairs; f++)
            work->totals[i][f] = from[f] + (uint64_t)work->tile.sums[i * TILE_FILTERS + f];
    }
}

HOT void store_block(struct work *work, value *y, int32_t filter, int32_t width)
{
    const int32_t *multipliers = (const int32_t *)work->tensors[4] + filter;
    const int8_t *shifts = (const int8_t *)work->tensors[5] + filter;
    for (int32_t f = 0; f < width; f++) {
        struct multiplier by = {multipliers[f], shifts[f]};
        for (int32_t i = 0; i < work->tile.pixels; i++)
            y[i * work->y_step + filter + f] =
                wide_result(&work->p->rescale, work->totals[i][f], by);
    }
}

int kernel_conv_s16(const struct kernel_conv_s16 *p, void *const tensors[])
{
    convolve(p, tensors);
    return 0;
}

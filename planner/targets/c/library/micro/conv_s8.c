#include "conv_s8.h"

#define VALUE_BITS 8
typedef struct kernel_conv_s8 convolution;
typedef struct block totals;

#include "convolve.h"

HOT void begin(struct work *work)
{
    struct block *b = &work->totals;
    b->results = &work->p->results, b->sums = work->tile.sums;
    b->pitch = TILE_FILTERS, b->y_step = work->y_step;
}

HOT void add_part(struct work *work, int32_t filter, int is_first)
{
    work->tile.bias = is_first ? (const int32_t *)work->tensors[3] + filter : NULL;
    multiply_part(work);
}

HOT void store_block(struct work *work, value *y, int32_t filter, int32_t width)
{
    struct block *b = &work->totals;
    b->multipliers = (const int32_t *)work->tensors[4] + filter;
    b->shifts = (const int8_t *)work->tensors[5] + filter;
    b->y = y + filter, b->pixels = work->tile.pixels, b->width = width;
    kernel_store_s8(b);
}

int kernel_conv_s8(const struct kernel_conv_s8 *p, void *const tensors[])
{
    convolve(p, tensors);
    return 0;
}

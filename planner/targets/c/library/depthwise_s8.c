#include "depthwise_s8.h"

#include "patch.h"

#define FEW 4

/* A run of pixels in one row whose windows have the same part inside the image. */
struct run {
    const int8_t *x, *weights;
    int8_t *y;
    struct channel_tables tables;
    int32_t pixels;
    ptrdiff_t room; /* how many channels can be loaded at every tap */
};

/* The part of the window, and the weights' zero point. The compiler may know them. */
struct shape {
    int32_t rows, columns, zero_point;
};

/* `width` is FEW or 1. A few channels at once share the work of walking over the window. */
INLINE void compute_few(const struct kernel_depthwise_s8 *p, const struct run *at,
                        struct shape shape, int32_t channel, int width)
{
    uint32_t sums[FEW];
    UNROLL for (int i = 0; i < width; i++)
        sums[i] = (uint32_t)at->tables.bias[channel + i];
    for (int32_t row = 0; row < shape.rows; row++) {
        ptrdiff_t from = (ptrdiff_t)row * p->rows.dilation * p->x.row + channel;
        ptrdiff_t w = (ptrdiff_t)row * p->columns.size * p->channels + channel;
        for (int32_t column = 0; column < shape.columns; column++) {
            UNROLL for (int i = 0; i < width; i++)
                sums[i] += (uint32_t)((at->x[from + i] - p->x_zero_point) *
                                      (at->weights[w + i] - shape.zero_point));
            from += (ptrdiff_t)p->columns.dilation * p->x.column, w += p->channels;
        }
    }
    UNROLL for (int i = 0; i < width; i++)
        at->y[channel + i] = channel_result(&at->tables, &p->range, channel + i, sums[i]);
}

#if INTEGER_LANES > 1

INLINE void compute_block(const struct kernel_depthwise_s8 *p, const struct run *at,
                          struct shape shape, int32_t channel, int32_t count, int width)
{
    struct tap_sums sums = no_taps();
    for (int32_t row = 0; row < shape.rows; row++) {
        ptrdiff_t from = (ptrdiff_t)row * p->rows.dilation * p->x.row + channel;
        ptrdiff_t w = (ptrdiff_t)row * p->columns.size * p->channels + channel;
        for (int32_t column = 0; column < shape.columns; column++) {
            add_tap(&sums, at->x + from, p->x_zero_point, at->weights + w, shape.zero_point, width);
            from += (ptrdiff_t)p->columns.dilation * p->x.column, w += p->channels;
        }
    }
    struct block block = block_of(at->tables.bias + channel, count, width);
    add_tap_sums(&block, &sums, width);
    store_results(&at->y, &block, &at->tables, &p->range, channel, count, 1, width);
}

/* Returns how many channels it has computed. The last vector may reach into the next pixel. */
INLINE int32_t compute_most(const struct kernel_depthwise_s8 *p, const struct run *at,
                            struct shape shape)
{
    const int32_t half = BLOCK / 2;
    int32_t channel = 0;
    for (; channel + BLOCK <= p->channels; channel += BLOCK)
        compute_block(p, at, shape, channel, BLOCK, BLOCK);
    for (; channel < p->channels; channel += half) {
        int32_t count = min_i32(half, p->channels - channel);
        if (count < half && channel + half > at->room) break;
        compute_block(p, at, shape, channel, count, half);
    }
    return channel;
}

#else

INLINE int32_t compute_most(const struct kernel_depthwise_s8 *p, const struct run *at,
                            struct shape shape)
{
    int32_t channel = 0;
    for (; channel + FEW <= p->channels; channel += FEW) compute_few(p, at, shape, channel, FEW);
    return channel;
}

#endif

INLINE void compute_run(const struct kernel_depthwise_s8 *p, struct run at, struct shape shape)
{
    const ptrdiff_t step = (ptrdiff_t)p->columns.stride * p->x.column;
    for (;;) {
        int32_t channel = compute_most(p, &at, shape);
        for (; channel < p->channels; channel++) compute_few(p, &at, shape, channel, 1);
        if (--at.pixels == 0) return;
        at.x += step, at.room -= step, at.y += p->y.column;
    }
}

/* The commonest case has loops of a known length. */
OWN_FRAME void compute_3x3(const struct kernel_depthwise_s8 *restrict p, const struct run *at)
{
    compute_run(p, *at, (struct shape){3, 3, 0});
}

OWN_FRAME void compute_any(const struct kernel_depthwise_s8 *restrict p, const struct run *at,
                           int32_t rows, int32_t columns)
{
    compute_run(p, *at, (struct shape){rows, columns, p->weight_zero_point});
}

int kernel_depthwise_s8(const struct kernel_depthwise_s8 *p, void *const tensors[])
{
    struct run run = {.tables = {tensors[3], tensors[4], tensors[5]}};
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        run.x = (const int8_t *)tensors[0] + patch.x;
        ptrdiff_t down = pixel_offset(&p->x, (patch.rows - 1) * p->rows.dilation, 0);
        ptrdiff_t across = pixel_offset(&p->x, 0, (patch.columns - 1) * p->columns.dilation);
        run.room = p->x_extent - patch.x - (down > 0 ? down : 0) - (across > 0 ? across : 0);
        run.weights = (const int8_t *)tensors[1] + patch.tap * p->channels;
        run.y = (int8_t *)tensors[2] + image_offset(&p->y, &at);
        run.pixels = patches_alike(&p->columns, &patch, &at);
        if (patch.rows == 3 && patch.columns == 3 && !p->weight_zero_point) compute_3x3(p, &run);
        else compute_any(p, &run, patch.rows, patch.columns);
        at.column += run.pixels - 1;
    }
    return 0;
}

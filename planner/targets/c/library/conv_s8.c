#include "conv_s8.h"

#define PIXELS TILE_PIXELS

/* Up to PIXELS neighbouring results. Spare places repeat the last. */
struct tile {
    int32_t count;
    int32_t top[PIXELS], left[PIXELS];
    int8_t *y[PIXELS];
};

/* What stays the same through one group of one image. */
struct pass {
    const int8_t *x, *weights;
    ptrdiff_t x_start;
    struct channel_tables tables;
    int32_t depth;    /* the inputs in a window */
    int32_t run_taps; /* the neighbouring taps whose inputs are evenly spaced */
    input *windows;   /* [PIXELS][capacity + SPILL] */
    int32_t capacity;
};

/* A position in a window: `start` values into the run that begins at this tap. */
struct cursor {
    int32_t row, column, start;
};

INLINE void copy_part(const struct kernel_conv_s8 *p, const int8_t *x, ptrdiff_t from, input *to,
                      int32_t count)
{
    ptrdiff_t step = p->x.channel;
    if (step == 1 && from + count + SPILL <= p->x_extent) copy_inputs(to, x + from, count);
    else for (int32_t i = 0; i < count; i++) to[i] = x[from + i * step];
}

/* Copies the positions [start, stop) of the run that begins at one row and column of the image. */
INLINE void gather_run(const struct kernel_conv_s8 *p, const struct pass *pass, int32_t row,
                       int32_t column, int32_t start, int32_t stop, input *to)
{
    ptrdiff_t origin = pass->x_start + pixel_offset(&p->x, row, column);
    int32_t first = start, last = stop;
    if (!window_holds(&p->rows, row)) {
        fill_inputs(to, p->x_zero_point, stop - start);
        return;
    }
    if (column < 0 || column + pass->run_taps > p->columns.inputs) {
        int32_t real_taps = clamp_i32(p->columns.inputs - column, 0, pass->run_taps);
        first = clamp_i32(clamp_i32(-column, 0, pass->run_taps) * p->channels, start, stop);
        last = clamp_i32(real_taps * p->channels, first, stop);
        fill_inputs(to, p->x_zero_point, first - start);
    }
    if (first < last)
        copy_part(p, pass->x, origin + (ptrdiff_t)first * p->x.channel, to + (first - start),
                  last - first);
    fill_inputs(to + (last - start), p->x_zero_point, stop - last);
}

/* Fills the buffer with the next `count` positions of each window. */
OWN_FRAME void gather(const struct kernel_conv_s8 *restrict p, const struct pass *restrict pass,
                      const struct tile *restrict tile, struct cursor *restrict at, int32_t count)
{
    int32_t run = pass->run_taps * p->channels, stride = pass->capacity + SPILL;
    for (int32_t done = 0, length; done < count; done += length) {
        int32_t down = at->row * p->rows.dilation, across = at->column * p->columns.dilation;
        length = min_i32(run - at->start, count - done);
        for (int32_t i = 0; i < tile->count; i++)
            gather_run(p, pass, tile->top[i] + down, tile->left[i] + across, at->start,
                       at->start + length, pass->windows + i * stride + done);
        if ((at->start += length) < run) continue;
        at->start = 0, at->column += pass->run_taps;
        if (at->column == p->columns.size) at->row++, at->column = 0;
    }
    for (int32_t i = 0; i < tile->count; i++) end_inputs(pass->windows + i * stride + count);
}

OWN_FRAME uint32_t total_of(const input *window, int32_t count)
{
    uint32_t total = 0;
    for (int32_t i = 0; i < count; i++) total += (uint32_t)window[i];
    return total;
}

/* One block of `count` filters. A window that fits the buffer is there already. */
INLINE void compute(const struct kernel_conv_s8 *p, const struct pass *pass,
                    const struct tile *tile, int32_t filter, int32_t count, int pixels, int width)
{
    const int8_t *weights = pass->weights + (ptrdiff_t)filter * (pass->depth + (pass->depth & 1));
    int32_t stride = pass->capacity + SPILL;
    struct block sums[PIXELS];
    struct cursor at = {0, 0, 0};
    UNROLL for (int i = 0; i < pixels; i++)
        sums[i] = block_of(pass->tables.bias + filter, count, width);
    for (int32_t first = 0; first < pass->depth; first += pass->capacity) {
        int32_t depth = min_i32(pass->capacity, pass->depth - first);
        if (pass->depth > pass->capacity) gather(p, pass, tile, &at, depth);
        multiply_windows(sums, pass->windows, stride, depth, weights + (ptrdiff_t)first * count,
                         count, pixels, width);
        if (!p->weight_zero_point) continue;
        UNROLL for (int i = 0; i < pixels; i++) {
            uint32_t total = total_of(pass->windows + i * stride, depth);
            add_to_block(&sums[i], (int32_t)(total * (uint32_t)-p->weight_zero_point), width);
        }
    }
    store_results(tile->y, sums, &pass->tables, &p->range, filter, count, pixels, width);
}

OWN_FRAME void compute_tile(const struct kernel_conv_s8 *restrict p,
                            const struct pass *restrict pass, const struct tile *restrict tile)
{
    if (pass->depth <= pass->capacity) gather(p, pass, tile, &(struct cursor){0}, pass->depth);
    for (int32_t filter = 0; filter < p->filters; filter += BLOCK) {
        int32_t count = min_i32(BLOCK, p->filters - filter);
        if (tile->count == 1) compute(p, pass, tile, filter, count, 1, BLOCK);
        else if (INTEGER_LANES > 1 && count <= BLOCK / 2)
            compute(p, pass, tile, filter, count, PIXELS, BLOCK / 2);
        else compute(p, pass, tile, filter, count, PIXELS, BLOCK);
    }
}

/* Points `pass` at one group of one image. */
INLINE void aim(const struct kernel_conv_s8 *p, void *const tensors[], int32_t image, int32_t group,
                struct pass *pass)
{
    ptrdiff_t first = (ptrdiff_t)group * p->filters;
    pass->weights = (const int8_t *)tensors[1] + first * (pass->depth + (pass->depth & 1));
    pass->x_start = (ptrdiff_t)image * p->x.batch + (ptrdiff_t)group * p->channels * p->x.channel;
    pass->tables = (struct channel_tables){(const int32_t *)tensors[3] + first,
                                           (const int32_t *)tensors[4] + first,
                                           (const int8_t *)tensors[5] + first};
}

/* Makes a tile of the pixels from `at` on, within one image, and moves `at` past them. */
INLINE void locate(const struct kernel_conv_s8 *p, int8_t *y, struct pixel *at, struct tile *tile)
{
    int32_t image = at->image, count = 0;
    for (; count < PIXELS && at->image == image; count++) {
        tile->top[count] = window_origin(&p->rows, at->row);
        tile->left[count] = window_origin(&p->columns, at->column);
        tile->y[count] = y + image_offset(&p->y, at);
        pixel_next(at, p->rows.outputs, p->columns.outputs);
    }
    for (tile->count = count; count < PIXELS; count++) tile->y[count] = tile->y[count - 1];
}

/* The usual case needs no tests: whole tiles of evenly spaced windows that are inside the image,
 * and fit the buffer. It has `width` filters if that is less than a block. */
INLINE void compute_tiles(const struct kernel_conv_s8 *p, const struct pass *pass, const int8_t *x,
                          int8_t *y, int32_t tiles, int width)
{
    const ptrdiff_t step = (ptrdiff_t)p->columns.stride * p->x.column;
    const ptrdiff_t row_step = (ptrdiff_t)p->rows.dilation * p->x.row;
    const int32_t run = pass->run_taps * p->channels, depth = pass->depth;
    const ptrdiff_t stride = pass->capacity + SPILL;
    for (ptrdiff_t first = 0; first < (ptrdiff_t)tiles * PIXELS; first += PIXELS) {
        int8_t *results[PIXELS];
        for (ptrdiff_t done = 0, from = first * step; done < depth; done += run, from += row_step) {
            UNROLL for (int i = 0; i < PIXELS; i++)
                copy_inputs(pass->windows + i * stride + done, x + (from + i * step), run);
        }
        UNROLL for (int i = 0; i < PIXELS; i++) {
            end_inputs(pass->windows + i * stride + depth);
            results[i] = y + (first + i) * p->y.column;
        }
        for (int32_t filter = 0; filter < p->filters; filter += BLOCK) {
            int32_t count = width < BLOCK ? width : min_i32(BLOCK, p->filters - filter);
            struct block sums[PIXELS];
            UNROLL for (int i = 0; i < PIXELS; i++)
                sums[i] = block_of(pass->tables.bias + filter, count, width);
            multiply_windows(sums, pass->windows, stride, depth,
                             pass->weights + (ptrdiff_t)filter * (depth + (depth & 1)), count,
                             PIXELS, width);
            store_results(results, sums, &pass->tables, &p->range, filter, count, PIXELS, width);
        }
    }
}

/* Computes the usual tiles that start at this pixel, if there are any, and moves past them. */
OWN_FRAME int compute_usual(const struct kernel_conv_s8 *restrict p,
                            const struct pass *restrict pass, int8_t *y, struct pixel *at)
{
    int32_t top = window_origin(&p->rows, at->row), left = window_origin(&p->columns, at->column);
    if (!window_is_inside(&p->rows, top) || !window_is_inside(&p->columns, left)) return 0;
    int32_t pixels = whole_windows(&p->columns, at->column);
    ptrdiff_t step = (ptrdiff_t)p->columns.stride * p->x.column, width = p->columns.outputs;
    if (p->columns.before == 0 && at->column + pixels == width && p->y.row == width * p->y.column &&
        (ptrdiff_t)p->rows.stride * p->x.row == width * step)
        pixels += (whole_windows(&p->rows, at->row) - 1) * p->columns.outputs;

    ptrdiff_t from = pass->x_start + pixel_offset(&p->x, top, left);
    ptrdiff_t reach = pixel_offset(&p->x, (p->rows.size - 1) * p->rows.dilation, 0) +
                      (ptrdiff_t)pass->run_taps * p->channels + SPILL;
    int32_t tiles = pixels / PIXELS;
    while (tiles && from + (tiles * PIXELS - 1) * step + reach > p->x_extent) tiles--;
    if (!tiles) return 0;
    y += image_offset(&p->y, at);
    if (p->filters == BLOCK / 2) compute_tiles(p, pass, pass->x + from, y, tiles, BLOCK / 2);
    else compute_tiles(p, pass, pass->x + from, y, tiles, BLOCK);
    at->column += tiles * PIXELS - 1;
    at->row += at->column / p->columns.outputs, at->column %= p->columns.outputs;
    pixel_next(at, p->rows.outputs, p->columns.outputs);
    return 1;
}

OWN_FRAME void convolve(const struct kernel_conv_s8 *restrict p, void *const tensors[restrict],
                        input *windows, int32_t capacity)
{
    int is_run = p->columns.dilation == 1 && p->x.column == (ptrdiff_t)p->channels * p->x.channel;
    struct pass pass = {
        .x = tensors[0],
        .depth = p->rows.size * p->columns.size * p->channels,
        .run_taps = is_run ? p->columns.size : 1,
        .windows = windows,
        .capacity = capacity,
    };
    int has_usual = INTEGER_LANES > 1 && pass.run_taps == p->columns.size && p->x.channel == 1 &&
                    p->x.column >= 0 && p->x.row >= 0 && p->groups == 1 &&
                    !p->weight_zero_point && pass.depth <= capacity;
    struct pixel at = {0, 0, 0};
    while (at.image < p->images) {
        int32_t image = at.image;
        struct tile tile;
        aim(p, tensors, image, 0, &pass);
        if (has_usual && compute_usual(p, &pass, tensors[2], &at)) continue;
        locate(p, tensors[2], &at, &tile);
        for (int32_t group = 0;;) {
            compute_tile(p, &pass, &tile);
            if (++group == p->groups) break;
            aim(p, tensors, image, group, &pass);
            for (int i = 0; i < PIXELS; i++) tile.y[i] += p->filters;
        }
    }
}

int kernel_conv_s8(const struct kernel_conv_s8 *p, void *const tensors[])
{
    /* What a tile doesn't fill is still multiplied: by a weight of 0, or into a discarded sum. */
    input windows[PIXELS * (CONV_S8_DEPTH + SPILL)] = {0};
    int32_t depth = p->rows.size * p->columns.size * p->channels;
    if (tensors[6]) convolve(p, tensors, tensors[6], depth + (depth & 1));
    else convolve(p, tensors, windows, CONV_S8_DEPTH);
    return 0;
}

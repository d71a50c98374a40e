/* The loops of convolution.h. Whoever includes this first defines VALUE_BITS and the types
 * `convolution` and `totals`, and afterwards the three functions that are only declared here. */
#ifndef KERNELS_CONVOLVE_H
#define KERNELS_CONVOLVE_H

#include "multiply.h"
#include "runs.h"

#define SIZE ((int32_t)sizeof(value))

/* Where a pixel's window has its first tap, which may be outside the image. */
struct corner {
    int32_t top, left;
    ptrdiff_t offset;
};

struct work {
    struct tile tile;
    totals totals;
    const convolution *p;
    void *const *tensors;
    const value *x;
    struct corner first, next; /* of this tile, and of the next */
    uint32_t tops, lefts;      /* a window is inside if its corner is below these */
    int32_t last_left;         /* one step past that of a row's last window */
    ptrdiff_t pixel_step, row_step, y_step;
    ptrdiff_t limit;    /* the furthest offset from which a part can be read where it is */
    int32_t depth, run; /* the values in a window, and in one of its rows */
    int32_t is_dense;   /* each such row is one run of memory */
    struct buffers buffers;
};

HOT void begin(struct work *work);
HOT void add_part(struct work *work, int32_t filter, int is_first);
HOT void store_block(struct work *work, value *y, int32_t filter, int32_t width);

HOT void pad(const struct work *work, value *to, int32_t count)
{
    uint32_t zero = (uint32_t)work->p->x_zero_point;
    fill_span(to, SIZE == 1 ? (zero & 0xFF) * 0x01010101u : (zero & 0xFFFF) * 0x00010001u,
              count * SIZE);
}

/* The positions [at, stop) of one row of a window, whose first tap would be at `offset`. */
HOT void gather_strided(const struct work *work, int32_t left, ptrdiff_t offset, int32_t at,
                        int32_t stop, value *to)
{
    const convolution *p = work->p;
    const ptrdiff_t step = p->x.channel;
    int32_t tap = at ? at / p->channels : 0, channel = at - tap * p->channels;
    for (; at < stop; tap++, channel = 0) {
        int32_t count = min_i32(p->channels - channel, stop - at),
                moved = tap * p->columns.dilation;
        if (window_holds(&p->columns, left + moved)) {
            const value *x = work->x + (offset + (ptrdiff_t)moved * p->x.column + channel * step);
            if (step == 1) copy_span(to, x, count * SIZE);
            else
                for (int32_t i = 0; i < count; i++) to[i] = x[i * step];
        } else {
            pad(work, to, count);
        }
        to += count, at += count;
    }
}

/* The part from position `at` of one row on, for the window at `next`, which may be anywhere. */
OWN_FRAME void gather_any(const struct work *work, int32_t row, int32_t at, value *to)
{
    const convolution *p = work->p;
    const struct corner *corner = &work->next;
    const int32_t first = clamp_i32(-corner->left, 0, p->columns.size) * p->channels;
    const int32_t last =
        clamp_i32(p->columns.inputs - corner->left, 0, p->columns.size) * p->channels;
    for (int32_t left = work->tile.depth; left > 0; row++, at = 0) {
        int32_t count = min_i32(work->run - at, left);
        ptrdiff_t offset = corner->offset + row * work->row_step;
        if (!window_holds(&p->rows, corner->top + row * p->rows.dilation)) {
            pad(work, to, count);
        } else if (!work->is_dense) {
            gather_strided(work, corner->left, offset, at, at + count, to);
        } else {
            int32_t start = max_i32(first - at, 0), stop = min_i32(last - at, count);
            if (start > 0) pad(work, to, min_i32(start, count));
            if (start < stop)
                copy_span(to + start, work->x + (offset + at + start), (stop - start) * SIZE);
            stop = max_i32(stop, 0);
            if (stop < count) pad(work, to + stop, count - stop);
        }
        to += count, left -= count;
    }
}

/* The same for dense rows that are all inside the image. The first is at `x`. */
HOT void gather_inside(const struct work *work, const value *x, int32_t at, value *to)
{
    const ptrdiff_t row_step = work->row_step;
    const int32_t run = work->run;
    int32_t left = work->tile.depth, count = run - at;
    const value *from = x + at;
    for (; count < left; count = run, from = x += row_step) {
        copy_span(to, from, count * SIZE);
        to += count, left -= count;
    }
    copy_span(to, from, left * SIZE);
}

/* Gives the tile one part of its windows, from position `at` of one row on, and finds the next. */
HOT void load_part(struct work *work, int32_t row, int32_t at, ptrdiff_t limit)
{
    struct corner *corner = &work->next;
    for (int32_t i = 0; i < work->tile.pixels; i++) {
        ptrdiff_t offset = corner->offset + row * work->row_step;
        int is_inside = (uint32_t)corner->top < work->tops && (uint32_t)corner->left < work->lefts;
        const value *x;
        if (is_inside && offset <= limit) {
            x = work->x + (offset + at);
        } else {
            value *to = gather_buffer(&work->buffers, i, row == 0 && at == 0);
            if (is_inside) gather_inside(work, work->x + offset, at, to);
            else gather_any(work, row, at, to);
            x = to;
        }
        take_window(&work->tile, i, x);
        corner->offset += work->pixel_step, corner->left += work->p->columns.stride;
        if (corner->left == work->last_left) {
            const convolution *p = work->p;
            corner->offset +=
                (ptrdiff_t)p->rows.stride * p->x.row - p->columns.outputs * work->pixel_step;
            corner->top += p->rows.stride, corner->left = -p->columns.before;
        }
    }
}

OWN_FRAME void remove_weight_zero_point(struct work *work)
{
    const struct tile *tile = &work->tile;
    for (int32_t i = 0; i < tile->pixels; i++) {
        uint32_t total = 0;
        for (int32_t k = 0; k < tile->depth; k++) total += (uint32_t)window_value(tile, i, k);
        total *= (uint32_t)work->p->weight_zero_point;
        int32_t *sums = tile->sums + i * TILE_FILTERS;
        for (int32_t f = 0; f < 2 * tile->pairs; f++)
            sums[f] = (int32_t)((uint32_t)sums[f] - total);
    }
}

HOT void multiply_part(struct work *work)
{
    if (work->tile.pixels == 3) multiply_three(&work->tile);
    else if (work->tile.pixels == 2) multiply_two(&work->tile);
    else multiply_one(&work->tile);
    if (work->p->weight_zero_point) remove_weight_zero_point(work);
}

HOT ptrdiff_t furthest_offset(const struct work *work, int32_t at)
{
    int32_t depth = work->tile.depth;
    if (at + depth > work->run) return PTRDIFF_MIN;
    return work->p->x_extent - ((depth + DEPTH_STEP - 1) & -DEPTH_STEP) - at;
}

/* One tile of a single group, whose windows are one part. */
HOT void compute_whole(struct work *work, value *y)
{
    struct tile *tile = &work->tile;
    load_part(work, 0, 0, work->limit);
    tile->weights = work->tensors[1], tile->pairs = BLOCK_FILTERS / 2;
    for (int32_t filter = 0, left = work->p->filters;;
         left -= BLOCK_FILTERS, filter += BLOCK_FILTERS) {
        int32_t width = BLOCK_FILTERS;
        if (left <= BLOCK_FILTERS) width = left, tile->pairs = (left + 1) >> 1;
        add_part(work, filter, 1);
        store_block(work, y, filter, width);
        if (left == width) return;
        tile->weights += BLOCK_FILTERS * tile->filter_bytes;
    }
}

/* One tile of one group, whose windows have any number of parts. */
HOT void compute_in_parts(struct work *work, value *y, int32_t group)
{
    const convolution *p = work->p;
    struct tile *tile = &work->tile;
    for (int32_t filter = 0; filter < p->filters; filter += BLOCK_FILTERS) {
        int32_t width = min_i32(BLOCK_FILTERS, p->filters - filter);
        ptrdiff_t before = group * (p->filters + (p->filters & 1)) + filter;
        tile->weights = (const int8_t *)work->tensors[1] + before * tile->filter_bytes;
        tile->pairs = (width + 1) >> 1;
        for (int32_t left = work->depth, row = 0, at = 0; left > 0; left -= tile->depth) {
            tile->depth = min_i32(p->part, left);
            work->next = work->first;
            load_part(work, row, at, furthest_offset(work, at));
            add_part(work, group * p->filters + filter, left == work->depth);
            tile->weights += tile->depth << PAIRS_INTERLEAVE;
            for (at += tile->depth; at >= work->run; at -= work->run) row++;
        }
        store_block(work, y, group * p->filters + filter, width);
    }
}

/* Two and two are quicker than three and one. */
HOT int32_t next_tile(struct work *work, int32_t pixels)
{
    work->tile.pixels = pixels > 4 ? TILE_PIXELS : pixels == 4 ? 2 : pixels;
    return pixels - work->tile.pixels;
}

/* Each of these is for `count` pixels whose results are evenly spaced. */
OWN_FRAME void compute_whole_windows(struct work *work, value *y, int32_t count)
{
    for (;; y += work->tile.pixels * work->y_step) {
        count = next_tile(work, count);
        compute_whole(work, y);
        if (count == 0) return;
    }
}

OWN_FRAME void compute_any_windows(struct work *work, value *y, int32_t count)
{
    const convolution *p = work->p;
    const ptrdiff_t group_step = (ptrdiff_t)p->channels * p->x.channel;
    for (;; y += work->tile.pixels * work->y_step) {
        count = next_tile(work, count);
        work->first = work->next;
        for (int32_t group = 0; group < p->groups; group++, work->first.offset += group_step)
            compute_in_parts(work, y, group);
        work->next.offset -= (p->groups - 1) * group_step;
        if (count == 0) return;
    }
}

/* Returns whether one part of one group is all that there is to a window. */
HOT int set_up(struct work *work, const convolution *p)
{
    const struct window_axis *rows = &p->rows, *columns = &p->columns;
    work->run = columns->size * p->channels, work->depth = rows->size * work->run;
    work->is_dense = (p->x.channel == 1 || p->channels == 1) &&
                     (columns->size == 1 || (columns->dilation == 1 && p->x.column == p->channels));
    work->tops = (uint32_t)max_i32(rows->inputs - (rows->size - 1) * rows->dilation, 0);
    work->lefts = work->is_dense ? (uint32_t)max_i32(columns->inputs - columns->size + 1, 0) : 0;
    work->last_left = window_origin(columns, columns->outputs);
    work->pixel_step = (ptrdiff_t)columns->stride * p->x.column;
    work->row_step = (ptrdiff_t)rows->dilation * p->x.row;
    work->y_step = columns->outputs == 1 ? p->y.row : p->y.column;
    work->tile.filter_bytes = (work->depth + DEPTH_STEP - 1) & -DEPTH_STEP;
    work->tile.depth = work->depth;
    use_buffers(&work->tile, &work->buffers);
    work->limit = furthest_offset(work, 0);
    if (p->groups != 1) return 0;
    if (p->part == work->depth) {
        /* A contract counts on such a window being read before any result is stored. */
        if (!WIDENS && p->filters > BLOCK_FILTERS) work->limit = PTRDIFF_MIN;
        return 1;
    }
    /* A deeper window needs no parts, if all can be read where they are and any copies fit. */
    int32_t pixels = min_i32(rows->outputs * columns->outputs, TILE_PIXELS);
    if (WIDENS && work->depth > TILE_PIXELS * TILE_DEPTH / pixels) return 0;
    return SIZE == 1 && work->depth == work->tile.filter_bytes && work->is_dense &&
           rows->size == 1 && rows->before <= 0 && columns->before <= 0 &&
           (uint32_t)window_origin(rows, rows->outputs - 1) < work->tops &&
           (uint32_t)window_origin(columns, columns->outputs - 1) < work->lefts;
}

HOT void convolve(const convolution *p, void *const tensors[])
{
    struct work work;
    work.p = p, work.tensors = tensors, work.x = tensors[0];
    const int is_whole = set_up(&work, p);
    begin(&work);
    const int32_t rows = p->y.row == p->columns.outputs * work.y_step ? p->rows.outputs : 1;
    for (ptrdiff_t image = 0; image < p->images; image++) {
        int32_t top = -p->rows.before, left = -p->columns.before;
        work.next = (struct corner){top, left, image * p->x.batch + pixel_offset(&p->x, top, left)};
        for (ptrdiff_t row = 0; row < p->rows.outputs; row += rows) {
            value *y = (value *)tensors[2] + (image * p->y.batch + row * p->y.row);
            if (is_whole) compute_whole_windows(&work, y, rows * p->columns.outputs);
            else compute_any_windows(&work, y, rows * p->columns.outputs);
        }
    }
}

#endif

#include "depthwise_s8.h"

#include "taps.h"

/* For what `sum_taps` can't do: too few channels, no taps, or weights with a zero point. */
OWN_FRAME void sum_lanes(const struct patches *s, int32_t lanes, int32_t weight_zero_point)
{
    for (int32_t i = 0; i < s->pixels; i++) {
        for (int32_t channel = 0; channel < lanes; channel++) {
            ptrdiff_t w = channel / TAP_LANES * s->weight_group_step + channel % TAP_LANES;
            ptrdiff_t x = i * s->pixel_step + channel;
            uint32_t sum = (uint32_t)s->bias[channel];
            for (int32_t row = 0; row < s->rows; row++, x += s->row_step, w += s->weight_row_step) {
                for (int32_t column = 0; column < s->columns; column++)
                    sum += (uint32_t)((s->x[x + column * s->column_step] - s->zero_point) *
                                      (s->weights[w + column * TAP_LANES] - weight_zero_point));
            }
            s->sums[i * s->pitch + channel] = (int32_t)sum;
        }
    }
}

/* What stays the same through a call, and the block of sums. */
struct work {
    struct patches patches;
    struct block block;
    const struct kernel_depthwise_s8 *p;
    void *const *tensors;
    int32_t most_pixels;
    /* A last group that starts early may start before the block. */
    int32_t sums[TAP_LANES + DEPTHWISE_SUMS];
};

/* The channels [first, first + width) of the pixels of `patches`. */
HOT void compute_block(struct work *work, const int8_t *x, const int8_t *weights, int8_t *y,
                       int32_t first, int32_t width, int is_usual)
{
    struct patches *s = &work->patches;
    struct block *b = &work->block;
    int32_t groups = (int32_t)((uint32_t)width / TAP_LANES), done = groups * TAP_LANES;
    s->x = x + first, s->bias = (const int32_t *)work->tensors[3] + first;
    s->weights = weights + (uint32_t)first / TAP_LANES * s->weight_group_step;
    s->sums = work->sums + TAP_LANES, s->groups = groups;
    if (!is_usual) sum_lanes(s, done, work->p->weight_zero_point);
    else if (groups) sum_taps(s);
    if (done != width) {
        int32_t start = max_i32(width - TAP_LANES, -first);
        s->x += start, s->bias += start, s->sums += start;
        s->weights += groups * s->weight_group_step, s->groups = 1;
        if (is_usual) sum_taps(s);
        else sum_lanes(s, width - start, work->p->weight_zero_point);
    }
    b->multipliers = (const int32_t *)work->tensors[4] + first;
    b->shifts = (const int8_t *)work->tensors[5] + first;
    b->y = y + first, b->width = width;
    kernel_store_s8(b);
}

/* For neighbouring pixels whose windows have the same taps, of which `x` and `weights` are first.
 */
OWN_FRAME void compute_run(struct work *work, const int8_t *x, const int8_t *weights, int8_t *y,
                           int32_t pixels)
{
    const int32_t channels = work->p->channels;
    const int is_usual = channels >= TAP_LANES && !work->p->weight_zero_point && work->patches.rows;
    for (;;) {
        int32_t count = min_i32(pixels, work->most_pixels), first = 0;
        work->patches.pixels = work->block.pixels = count;
        do
            compute_block(work, x, weights, y, first, min_i32(channels - first, DEPTHWISE_SUMS),
                          is_usual);
        while ((first += DEPTHWISE_SUMS) < channels);
        if ((pixels -= count) == 0) return;
        x += count * work->patches.pixel_step, y += count * work->block.y_step;
    }
}

/* One row of results, from the image at `x`. */
HOT void compute_row(struct work *work, const struct window_axis *down,
                     const struct window_axis *across, const int8_t *x, int8_t *y, int32_t row,
                     ptrdiff_t x_row, ptrdiff_t x_column)
{
    struct patches *s = &work->patches;
    struct taps rows = window_taps(down, row);
    for (int32_t column = 0, pixels; column < across->outputs; column += pixels) {
        struct taps columns = window_taps(across, column);
        ptrdiff_t from = (rows.origin + rows.first * down->dilation) * x_row +
                         (columns.origin + columns.first * across->dilation) * x_column;
        ptrdiff_t tap = rows.first * across->size + columns.first;
        s->columns = columns.stop - columns.first;
        s->rows = s->columns ? rows.stop - rows.first : 0;
        pixels = s->columns == across->size ? whole_windows(across, column) : 1;
        if (!s->rows) from = tap = 0;
        compute_run(work, x + from, (const int8_t *)work->tensors[1] + tap * TAP_LANES,
                    y + column * work->block.y_step, pixels);
    }
}

int kernel_depthwise_s8(const struct kernel_depthwise_s8 *p, void *const tensors[])
{
    /* An image of one column is taken as one row, which has the same order and longer loops. */
    const int is_tall = p->columns.outputs == 1 && p->columns.size == 1;
    const struct window_axis *down = is_tall ? &p->columns : &p->rows;
    const struct window_axis *across = is_tall ? &p->rows : &p->columns;
    const ptrdiff_t x_row = is_tall ? p->x.column : p->x.row;
    const ptrdiff_t x_column = is_tall ? p->x.row : p->x.column;
    struct work work;
    work.p = p, work.tensors = tensors;
    work.most_pixels = p->channels > DEPTHWISE_SUMS / 2   ? 1
                       : p->channels > DEPTHWISE_SUMS / 3 ? 2
                                                          : DEPTHWISE_SUMS / 3 / p->channels * 3;
    work.patches.row_step = down->dilation * x_row;
    work.patches.column_step = across->dilation * x_column;
    work.patches.pixel_step = across->stride * x_column;
    work.patches.weight_row_step = across->size * TAP_LANES;
    work.patches.weight_group_step = down->size * across->size * TAP_LANES;
    work.patches.zero_point = p->x_zero_point;
    work.patches.pitch = work.block.pitch = p->channels;
    work.block.results = &p->results, work.block.sums = work.sums + TAP_LANES;
    work.block.y_step = is_tall ? p->y.row : p->y.column;
    for (ptrdiff_t image = 0; image < p->images; image++) {
        const int8_t *x = (const int8_t *)tensors[0] + image * p->x.batch;
        int8_t *y = (int8_t *)tensors[2] + image * p->y.batch;
        for (int32_t row = 0; row < down->outputs; row++)
            compute_row(&work, down, across, x, y + (ptrdiff_t)row * p->y.row, row, x_row,
                        x_column);
    }
    return 0;
}

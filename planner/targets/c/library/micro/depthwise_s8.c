#include "depthwise_s8.h"

#include "taps.h"

#define FEW 4

/* `width` is FEW or 1. A few channels at once share the work of walking over the window. */
HOT void sum_few(const struct patches *s, int32_t pixel, int32_t channel, int width,
                 int32_t weight_zero_point)
{
    ptrdiff_t w = channel / TAP_LANES * s->weight_group_step + channel % TAP_LANES;
    ptrdiff_t x = pixel * s->pixel_step + channel;
    const int32_t zero_point = s->zero_point;
    uint32_t sums[FEW];
    UNROLLED for (int i = 0; i < width; i++) sums[i] = (uint32_t)s->bias[channel + i];
    for (int32_t row = 0; row < s->rows; row++, x += s->row_step, w += s->weight_row_step) {
        for (int32_t column = 0; column < s->columns; column++) {
            const int8_t *from = s->x + (x + column * s->column_step);
            const int8_t *tap = s->weights + (w + column * TAP_LANES);
            UNROLLED for (int i = 0; i < width; i++) sums[i] =
                add_product(sums[i], from[i] - zero_point, tap[i] - weight_zero_point);
        }
    }
    UNROLLED for (int i = 0; i < width; i++) s->sums[pixel * s->pitch + channel + i] =
        (int32_t)sums[i];
}

/* For what `sum_taps` can't do: no taps, weights with a zero point, or lanes past the end of x. */
OWN_FRAME void sum_lanes(const struct patches *s, int32_t lanes, int32_t weight_zero_point)
{
    for (int32_t pixel = 0; pixel < s->pixels; pixel++) {
        int32_t channel = 0;
        for (; channel + FEW <= lanes; channel += FEW)
            sum_few(s, pixel, channel, FEW, weight_zero_point);
        for (; channel < lanes; channel++) sum_few(s, pixel, channel, 1, weight_zero_point);
    }
}

/* What stays the same through a call, and the block of sums. */
struct work {
    struct patches patches;
    struct block block;
    const struct kernel_depthwise_s8 *p;
    void *const *tensors;
    int32_t most_pixels;
    /* A last group that starts early may start before the block, and an only one end after it. */
    int32_t sums[TAP_LANES + DEPTHWISE_SUMS + TAP_LANES];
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

/* With fewer channels than lanes, a group also loads what follows its pixel. Returns how many of
 * the pixels from `x` on have that much after them. */
HOT int32_t loadable(const struct work *work, const int8_t *x, int32_t pixels)
{
    const struct patches *s = &work->patches;
    ptrdiff_t room = work->p->x_extent - (x - (const int8_t *)work->tensors[0]) - TAP_LANES;
    if (s->row_step > 0) room -= (s->rows - 1) * s->row_step;
    if (s->column_step > 0) room -= (s->columns - 1) * s->column_step;
    if (room < 0) return 0;
    while ((pixels - 1) * s->pixel_step > room) pixels--;
    return pixels;
}

/* For neighbouring pixels whose windows have the same taps. `x` and `weights` are the first's. */
OWN_FRAME void compute_run(struct work *work, const int8_t *x, const int8_t *weights, int8_t *y,
                           int32_t pixels)
{
    const int32_t channels = work->p->channels;
    for (;;) {
        int32_t count = min_i32(pixels, work->most_pixels), first = 0;
        int is_usual = !work->p->weight_zero_point && work->patches.rows;
        if (channels < TAP_LANES && is_usual) {
            int32_t usual = loadable(work, x, count);
            count = max_i32(usual, 1), is_usual = usual > 0;
        }
        work->patches.pixels = work->block.pixels = count;
        do {
            int32_t width = min_i32(channels - first, DEPTHWISE_SUMS);
            compute_block(work, x, weights, y, first, width, is_usual);
        } while ((first += DEPTHWISE_SUMS) < channels);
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

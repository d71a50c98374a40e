#include "conv_s8.h"

#if KERNELS_ARM_DSP
#include <arm_acle.h>
#endif

#define PIXELS CONV_S8_PIXELS

/* Up to PIXELS neighbouring results, and their windows less the zero point. */
struct tile {
    int32_t count, is_inside;
    int32_t top[PIXELS], left[PIXELS];
    int8_t *y[PIXELS];
    int16_t *windows; /* [PIXELS][capacity], then BLOCK spare */
    int32_t capacity;
};

/* What stays the same through one group of one image. */
struct pass {
    const int8_t *x, *weights;
    ptrdiff_t x_start;
    struct channel_tables tables;
    int32_t depth;    /* the inputs in a window */
    int32_t run_taps; /* the neighbouring taps whose inputs are evenly spaced */
};

/* Either function may write up to BLOCK - 1 values too many. */
INLINE void write_zeros(int16_t *to, int32_t count)
{
#if KERNELS_AVX2
    for (int32_t i = 0; i < count; i += BLOCK)
        _mm256_storeu_si256((void *)(to + i), _mm256_setzero_si256());
#else
    for (int32_t i = 0; i < count; i++) to[i] = 0;
#endif
}

INLINE void widen(const struct kernel_conv_s8 *p, const int8_t *x, ptrdiff_t from, int16_t *to,
                  int32_t count)
{
    ptrdiff_t step = p->x.channel;
    int32_t zero_point = p->x_zero_point;
#if KERNELS_AVX2
    if (step == 1 && from + ((count + BLOCK - 1) & -BLOCK) <= p->x_extent) {
        __m256i zero = _mm256_set1_epi16((int16_t)zero_point);
        for (int32_t i = 0; i < count; i += BLOCK)
            _mm256_storeu_si256((void *)(to + i),
                                _mm256_sub_epi16(load_widened(x + from + i), zero));
        return;
    }
#endif
    for (int32_t i = 0; i < count; i++) to[i] = (int16_t)(x[from + i * step] - zero_point);
}

/* Widens the positions [start, stop) of the run that begins at one row and column of the image. */
INLINE void gather_run(const struct kernel_conv_s8 *p, const struct pass *pass, int32_t row,
                       int32_t column, int32_t start, int32_t stop, int16_t *to)
{
    ptrdiff_t origin = pass->x_start + pixel_offset(&p->x, row, column);
    int32_t first = start, last = stop;
    if (!window_holds(&p->rows, row)) {
        write_zeros(to, stop - start);
        return;
    }
    if (column < 0 || column + pass->run_taps > p->columns.inputs) {
        int32_t real_taps = clamp_i32(p->columns.inputs - column, 0, pass->run_taps);
        first = clamp_i32(clamp_i32(-column, 0, pass->run_taps) * p->channels, start, stop);
        last = clamp_i32(real_taps * p->channels, first, stop);
        write_zeros(to, first - start);
    }
    widen(p, pass->x, origin + (ptrdiff_t)first * p->x.channel, to + (first - start), last - first);
    write_zeros(to + (last - start), stop - last);
}

/* Fills the buffer with `count` positions of each window, from `first` on. */
OWN_FRAME void gather_part(const struct kernel_conv_s8 *restrict p, const struct pass *pass,
                           const struct tile *tile, int32_t first, int32_t count)
{
    int32_t run = pass->run_taps * p->channels;
    int32_t first_tap = first ? first / run * pass->run_taps : 0;
    int32_t first_row = first ? first_tap / p->columns.size : 0;
    for (int32_t i = 0; i < tile->count; i++) {
        int16_t *to = tile->windows + i * tile->capacity;
        int32_t row = first_row, column = first_tap - first_row * p->columns.size;
        int32_t start = first - first_tap * p->channels;
        for (int32_t left = count; left > 0; start = 0) {
            int32_t length = min_i32(run - start, left);
            gather_run(p, pass, tile->top[i] + row * p->rows.dilation,
                       tile->left[i] + column * p->columns.dilation, start, start + length, to);
            to += length, left -= length, column += pass->run_taps;
            if (column == p->columns.size) row++, column = 0;
        }
    }
}

/* The same for whole windows, quickly where each is inside the image and has a run in each row. */
INLINE void gather_whole(const struct kernel_conv_s8 *p, const struct pass *pass,
                         const struct tile *tile)
{
    if (!tile->is_inside || pass->run_taps != p->columns.size) {
        gather_part(p, pass, tile, 0, pass->depth);
        return;
    }
    int32_t run = pass->run_taps * p->channels;
    for (int32_t i = 0; i < tile->count; i++) {
        ptrdiff_t from = pass->x_start + pixel_offset(&p->x, tile->top[i], tile->left[i]);
        int16_t *to = tile->windows + i * tile->capacity;
        for (int32_t row = 0; row < p->rows.size; row++, to += run)
            widen(p, pass->x, from + pixel_offset(&p->x, row * p->rows.dilation, 0), to, run);
    }
}

#if KERNELS_AVX2

/* `pixels` and `halves`, the vectors in a block, are constants in each copy of this. */
INLINE void compute(const struct kernel_conv_s8 *p, const struct pass *pass,
                    const struct tile *tile, int32_t filter, int32_t width, int pixels, int halves)
{
    const int8_t *weights = pass->weights + (ptrdiff_t)filter * (pass->depth + (pass->depth & 1));
    ptrdiff_t capacity = tile->capacity;
    __m256i sums[PIXELS][2];
    UNROLL for (int h = 0; h < halves; h++) {
        __m256i bias = _mm256_loadu_si256((const void *)(pass->tables.bias + filter + 8 * h));
        UNROLL for (int i = 0; i < pixels; i++)
            sums[i][h] = bias;
    }
    for (int32_t first = 0; first < pass->depth; first += tile->capacity) {
        int32_t count = min_i32(tile->capacity, pass->depth - first);
        if (pass->depth > capacity) gather_part(p, pass, tile, first, count);
        const int16_t *x = tile->windows, *end = x + count;
        for (; x < end; x += 2, weights += 2 * width) {
            __m256i w[2];
            UNROLL for (int h = 0; h < halves; h++)
                w[h] = load_widened(weights + BLOCK * h);
            UNROLL for (int i = 0; i < pixels; i++) {
                int32_t pair;
                memcpy(&pair, x + i * capacity, sizeof pair);
                __m256i pairs = _mm256_set1_epi32(pair);
                UNROLL for (int h = 0; h < halves; h++)
                    sums[i][h] = _mm256_add_epi32(sums[i][h], _mm256_madd_epi16(pairs, w[h]));
            }
        }
    }
    UNROLL for (int h = 0; h < halves; h++) {
        struct lanes_multiplier by = channel_multiplier(&pass->tables, filter + 8 * h);
        UNROLL for (int i = 0; i < pixels; i++)
            sums[i][h] = lanes_multiplied(sums[i][h], &by);
    }
    const struct range_s8 range = p->range;
    UNROLL for (int i = 0; i < pixels; i++) {
        if (i < tile->count)
            store_block(tile->y[i] + filter, narrowed(sums[i][0], sums[i][halves - 1], &range),
                        width);
    }
}

OWN_FRAME void compute_tile(const struct kernel_conv_s8 *restrict p,
                            const struct pass *restrict pass, const struct tile *restrict tile)
{
    for (int32_t filter = 0; filter < p->filters; filter += BLOCK) {
        int32_t width = min_i32(BLOCK, p->filters - filter);
        if (tile->count == 1) compute(p, pass, tile, filter, width, 1, 2);
        else if (width <= 8) compute(p, pass, tile, filter, width, PIXELS, 1);
        else compute(p, pass, tile, filter, width, PIXELS, 2);
    }
}

#else

/* sum + x[0] * first + x[1] * second, which is one instruction with Arm's DSP extension. */
INLINE uint32_t add_pair(uint32_t sum, const int16_t *x, int32_t first, int32_t second)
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

/* Adds `count` positions of each window times one filter, whose pairs are `step` apart. */
INLINE void accumulate(const struct tile *tile, const int8_t *weights, int32_t step, int32_t count,
                       uint32_t sums[PIXELS], int pixels)
{
    uint32_t parts[PIXELS] = {0};
    for (int32_t at = 0, w = 0; at < count; at += 2, w += step) {
        int32_t first = weights[w], second = weights[w + 1];
        UNROLL for (int i = 0; i < pixels; i++)
            parts[i] = add_pair(parts[i], tile->windows + i * tile->capacity + at, first, second);
    }
    UNROLL for (int i = 0; i < pixels; i++)
        sums[i] += parts[i];
}

OWN_FRAME void compute_tile(const struct kernel_conv_s8 *restrict p,
                            const struct pass *restrict pass, const struct tile *restrict tile)
{
    const int8_t *weights = pass->weights;
    for (int32_t filter = 0; filter < p->filters; filter += BLOCK) {
        int32_t width = min_i32(BLOCK, p->filters - filter);
        uint32_t sums[BLOCK][PIXELS] = {{0}};
        for (int32_t first = 0; first < pass->depth; first += tile->capacity) {
            int32_t count = min_i32(tile->capacity, pass->depth - first);
            if (pass->depth > tile->capacity) gather_part(p, pass, tile, first, count);
            for (int32_t f = 0; f < width; f++) {
                if (tile->count == 1)
                    accumulate(tile, weights + 2 * f, 2 * width, count, sums[f], 1);
                else accumulate(tile, weights + 2 * f, 2 * width, count, sums[f], PIXELS);
            }
            weights += (count + (count & 1)) * width;
        }
        for (int32_t i = 0; i < tile->count; i++) {
            for (int32_t f = filter; f < filter + width; f++)
                tile->y[i][f] = channel_result(&pass->tables, &p->range, f, sums[f - filter][i]);
        }
    }
}

#endif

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
    int32_t image = at->image, count = 0, is_inside = 1;
    for (; count < PIXELS && at->image == image; count++) {
        int32_t top = window_origin(&p->rows, at->row),
                left = window_origin(&p->columns, at->column);
        is_inside &= window_is_inside(&p->rows, top) & window_is_inside(&p->columns, left);
        tile->top[count] = top;
        tile->left[count] = left;
        tile->y[count] = y + image_offset(&p->y, at);
        pixel_next(at, p->rows.outputs, p->columns.outputs);
    }
    tile->count = count;
    tile->is_inside = is_inside;
}

OWN_FRAME void convolve(const struct kernel_conv_s8 *restrict p, void *const tensors[restrict],
                        int16_t *windows, int32_t capacity)
{
    int is_run = p->columns.dilation == 1 && p->x.column == (ptrdiff_t)p->channels * p->x.channel;
    struct pass pass = {
        .x = tensors[0],
        .depth = p->rows.size * p->columns.size * p->channels,
        .run_taps = is_run ? p->columns.size : 1,
    };
    struct tile tile = {.windows = windows, .capacity = capacity};
    struct pixel at = {0, 0, 0};
    while (at.image < p->images) {
        int32_t image = at.image;
        locate(p, tensors[2], &at, &tile);
        for (int32_t group = 0; group < p->groups; group++) {
            aim(p, tensors, image, group, &pass);
            if (pass.depth <= capacity) gather_whole(p, &pass, &tile);
            compute_tile(p, &pass, &tile);
            for (int32_t i = 0; i < tile.count; i++) tile.y[i] += p->filters;
        }
    }
}

int kernel_conv_s8(const struct kernel_conv_s8 *p, void *const tensors[])
{
    /* What a tile doesn't fill is still multiplied: by a weight of 0, or into a discarded sum. */
    int16_t windows[PIXELS * CONV_S8_DEPTH + BLOCK] = {0};
    int32_t depth = p->rows.size * p->columns.size * p->channels;
    if (tensors[6]) convolve(p, tensors, tensors[6], depth + (depth & 1));
    else convolve(p, tensors, windows, CONV_S8_DEPTH);
    return 0;
}

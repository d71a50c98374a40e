#include "conv_f32.h"

#include "codes.h"
#include "epilogue.h"

#define PIXELS CONV_F32_PIXELS
#define FILTERS CONV_F32_FILTERS
#define VECTORS (VECTOR_REGISTERS / 8)
#define WIDTH (VECTORS * LANES) /* the filters whose sums are in registers at once */
#define FEW (WIDTH >= 16 ? 3 : 1) /* pixels, for which a whole tile would be mostly waste */
#define ZEROS 64

/* What padding reads. */
static const float zeros[ZEROS] = {0};

/* Up to PIXELS neighbouring results. Spare places repeat the last, and are not stored. */
struct tile {
    int32_t count, is_inside;
    int32_t top[PIXELS], left[PIXELS];
    ptrdiff_t x[PIXELS], y[PIXELS], addend[PIXELS];
};

/* One image, and the part of its filters that is being computed. */
struct pass {
    const float *x, *scale, *bias, *addend;
    const code *weights, *zeros;
    float *y;
    ptrdiff_t weight_step;
    int32_t filter, count;
};

/* The usual tile is whole, within one row, and inside the image. */
INLINE int locate_usual(const struct kernel_conv_f32 *restrict p, struct pixel *at,
                        struct tile *restrict tile)
{
    int32_t top = window_origin(&p->rows, at->row), left = window_origin(&p->columns, at->column);
    if (at->column + PIXELS > p->columns.outputs || !window_is_inside(&p->rows, top) || left < 0 ||
        !window_is_inside(&p->columns, left + (PIXELS - 1) * p->columns.stride))
        return 0;
    ptrdiff_t x = pixel_offset(&p->x, top, left), y = image_offset(&p->y, at);
    ptrdiff_t addend = image_offset(&p->addend, at);
    UNROLL for (ptrdiff_t i = 0; i < PIXELS; i++) {
        tile->x[i] = x + i * p->columns.stride * p->x.column;
        tile->y[i] = y + i * p->y.column;
        tile->addend[i] = addend + i * p->addend.column;
    }
    tile->count = PIXELS, tile->is_inside = 1;
    at->column += PIXELS - 1;
    pixel_next(at, p->rows.outputs, p->columns.outputs);
    return 1;
}

OWN_FRAME void locate(const struct kernel_conv_f32 *p, struct pixel *at, int32_t count,
                      struct tile *tile)
{
    if (LANES > 1 && count == PIXELS && locate_usual(p, at, tile)) return;
    struct pixel here = *at;
    int is_inside = 1;
    for (int i = 0; i < PIXELS; i++) {
        int32_t top = window_origin(&p->rows, here.row);
        int32_t left = window_origin(&p->columns, here.column);
        is_inside &= window_is_inside(&p->rows, top) & window_is_inside(&p->columns, left);
        tile->top[i] = top;
        tile->left[i] = left;
        tile->x[i] = pixel_offset(&p->x, top, left);
        tile->y[i] = image_offset(&p->y, &here);
        tile->addend[i] = image_offset(&p->addend, &here);
        if (i + 1 < count) pixel_next(&here, p->rows.outputs, p->columns.outputs);
    }
    pixel_next(&here, p->rows.outputs, p->columns.outputs);
    *at = here;
    tile->count = count;
    tile->is_inside = is_inside;
}

/* The sums of `pixels` pixels by `count` filters. The compiler knows both, or at least the first. */
struct sums {
    int pixels;
    int32_t count;
    vf zeros[VECTORS], of[PIXELS][VECTORS];
};

/* The hot loop: `length` inputs of each pixel, `step` apart. */
INLINE void accumulate(struct sums *sums, const float *const x[PIXELS], ptrdiff_t step,
                       int32_t length, const code *weights, ptrdiff_t weight_step)
{
    for (ptrdiff_t at = 0, w = 0; length > 0; length--, at += step, w += weight_step) {
        vf each[VECTORS];
        UNROLL for (int v = 0; v < VECTORS; v++) {
            int32_t lanes = sums->count - v * LANES;
            vf codes = lanes > 0 ? load_codes(weights + w, v * LANES, lanes) : vf_splat(0.0f);
            each[v] = centred(codes, sums->zeros[v]);
        }
        UNROLL for (int i = 0; i < sums->pixels; i++) {
            UNROLL for (int v = 0; v < VECTORS; v++) {
                if (v == 0 || sums->count > v * LANES)
                    sums->of[i][v] = vf_scale_add(each[v], x[i][at], sums->of[i][v]);
            }
        }
    }
}

INLINE void sum_point(const struct kernel_conv_f32 *p, const struct pass *pass,
                      const struct tile *tile, struct sums *sums)
{
    const float *x[PIXELS];
    UNROLL for (int i = 0; i < sums->pixels; i++)
        x[i] = pass->x + tile->x[i];
    accumulate(sums, x, p->x.channel, p->channels, pass->weights, pass->weight_step);
}

INLINE void sum_inside(const struct kernel_conv_f32 *p, const struct pass *pass,
                       const struct tile *tile, struct sums *sums)
{
    /* In a dense channels-last image, a whole row of the window is one run of inputs. */
    int is_run = p->columns.dilation == 1 && p->x.column == (ptrdiff_t)p->channels * p->x.channel;
    int32_t taps = is_run ? p->columns.size : 1, length = taps * p->channels;
    ptrdiff_t w = 0;
    for (int32_t row = 0; row < p->rows.size; row++) {
        for (int32_t column = 0; column < p->columns.size; column += taps) {
            ptrdiff_t tap =
                pixel_offset(&p->x, row * p->rows.dilation, column * p->columns.dilation);
            const float *x[PIXELS];
            UNROLL for (int i = 0; i < sums->pixels; i++)
                x[i] = pass->x + (tile->x[i] + tap);
            accumulate(sums, x, p->x.channel, length, pass->weights + w, pass->weight_step);
            w += length * pass->weight_step;
        }
    }
}

INLINE void sum_at_edge(const struct kernel_conv_f32 *p, const struct pass *pass,
                        const struct tile *tile, struct sums *sums)
{
    int32_t longest = p->x.channel == 1 ? ZEROS : 1;
    ptrdiff_t w = 0;
    for (int32_t row = 0; row < p->rows.size; row++) {
        for (int32_t column = 0; column < p->columns.size; column++) {
            int32_t down = row * p->rows.dilation, across = column * p->columns.dilation;
            for (int32_t channel = 0; channel < p->channels; channel += longest) {
                ptrdiff_t tap =
                    pixel_offset(&p->x, down, across) + (ptrdiff_t)channel * p->x.channel;
                int32_t length = min_i32(longest, p->channels - channel);
                const float *x[PIXELS];
                UNROLL for (int i = 0; i < sums->pixels; i++) {
                    int is_real = window_holds(&p->rows, tile->top[i] + down) &
                                  window_holds(&p->columns, tile->left[i] + across);
                    x[i] = is_real ? pass->x + (tile->x[i] + tap) : zeros;
                }
                accumulate(sums, x, 1, length, pass->weights + w, pass->weight_step);
                w += length * pass->weight_step;
            }
        }
    }
}

INLINE void compute(const struct kernel_conv_f32 *p, const struct pass *pass,
                    const struct tile *tile, int pixels, int32_t count, int is_dense)
{
    struct sums sums;
    sums.pixels = pixels, sums.count = count;
    UNROLL for (int v = 0; v < VECTORS; v++) {
        int32_t lanes = count - v * LANES;
        const code *own = lanes > 0 ? pass->zeros : NULL;
        sums.zeros[v] = channel_zeros(own, p->zero, pass->filter + v * LANES, lanes);
        UNROLL for (int i = 0; i < pixels; i++)
            sums.of[i][v] = vf_splat(0.0f);
    }
    if (!tile->is_inside) sum_at_edge(p, pass, tile, &sums);
    else if (p->rows.size * p->columns.size == 1) sum_point(p, pass, tile, &sums);
    else sum_inside(p, pass, tile, &sums);

    const ptrdiff_t y_step = is_dense ? 1 : p->y.channel;
    const ptrdiff_t addend_step = is_dense ? 1 : p->addend.channel;
    const float *addend = pass->addend;
    float *y = pass->y;
    int32_t stored = tile->count;
    UNROLL for (int v = 0; v < VECTORS; v++) {
        int32_t filter = pass->filter + v * LANES, lanes = count - v * LANES;
        if (lanes <= 0) break;
        struct epilogue finish =
            epilogue_at(pass->scale, pass->bias, p->low, p->high, filter, lanes);
        UNROLL for (int i = 0; i < pixels; i++) {
            if (i == stored) break;
            ptrdiff_t from = tile->addend[i] + filter * addend_step;
            vf value = epilogue_apply(&finish, sums.of[i][v], addend, from, addend_step, lanes);
            vf_store(y + tile->y[i] + filter * y_step, y_step, value, lanes);
        }
    }
}

/* The usual cases, in which the compiler knows that every vector is whole and dense. */
OWN_FRAME void compute_whole(const struct kernel_conv_f32 *p, const struct pass *pass,
                             const struct tile *tile)
{
    compute(p, pass, tile, PIXELS, WIDTH, 1);
}

OWN_FRAME void compute_half(const struct kernel_conv_f32 *p, const struct pass *pass,
                            const struct tile *tile)
{
    compute(p, pass, tile, PIXELS, WIDTH / 2, 1);
}

OWN_FRAME void compute_few(const struct kernel_conv_f32 *p, const struct pass *pass,
                           const struct tile *tile)
{
    compute(p, pass, tile, FEW, WIDTH, 1);
}

OWN_FRAME void compute_any(const struct kernel_conv_f32 *p, const struct pass *pass,
                           const struct tile *tile)
{
    compute(p, pass, tile, PIXELS, pass->count, 0);
}

INLINE void compute_tile(const struct kernel_conv_f32 *p, const struct pass *pass,
                         const struct tile *tile, int is_dense)
{
    if (is_dense && pass->count == WIDTH)
        (tile->count > FEW ? compute_whole : compute_few)(p, pass, tile);
    else if (is_dense && WIDTH >= 16 && pass->count == WIDTH / 2) compute_half(p, pass, tile);
    else compute_any(p, pass, tile);
}

/* Points `pass` at the filters from `filter` on of one group. */
static void aim(const struct kernel_conv_f32 *p, void *const tensors[], int32_t image,
                int32_t group, int32_t filter, struct pass *pass)
{
    ptrdiff_t depth = (ptrdiff_t)p->rows.size * p->columns.size * p->channels;
    int32_t block = filter - filter % FILTERS, first = group * p->filters;
    ptrdiff_t weights = p->is_packed ? (first + block) * depth + (filter - block)
                                     : (ptrdiff_t)image * p->weight_batch + first + filter;
    pass->x = (const float *)tensors[0] + (ptrdiff_t)image * p->x.batch +
              (ptrdiff_t)group * p->channels * p->x.channel;
    pass->weights = (const code *)tensors[1] + weights;
    pass->weight_step = p->is_packed ? min_i32(FILTERS, p->filters - block) : p->weight_step;
    pass->filter = first + filter;
    pass->count = min_i32(WIDTH, p->filters - filter);
}

/* Computes `pixels` results from `start` on, and returns the pixel after them. */
static struct pixel compute_band(const struct kernel_conv_f32 *p, void *const tensors[],
                                 struct pixel start, int32_t pixels, struct pass *pass)
{
    int is_dense = p->y.channel == 1 && (!pass->addend || p->addend.channel == 1);
    struct pixel at = start;
    struct tile tile;
    if (pixels <= PIXELS) locate(p, &at, pixels, &tile);
    for (int32_t group = 0; group < p->groups; group++) {
        for (int32_t filter = 0; filter < p->filters; filter += WIDTH) {
            aim(p, tensors, start.image, group, filter, pass);
            if (pixels > PIXELS) at = start;
            for (int32_t done = 0; done < pixels; done += PIXELS) {
                if (pixels > PIXELS) locate(p, &at, min_i32(PIXELS, pixels - done), &tile);
                compute_tile(p, pass, &tile, is_dense);
            }
        }
    }
    return at;
}

int kernel_conv_f32(const struct kernel_conv_f32 *p, void *const tensors[])
{
    struct pass pass = {.y = tensors[2], .scale = tensors[3], .bias = tensors[4]};
    pass.addend = tensors[5], pass.zeros = tensors[6];
    int32_t pixels = p->rows.outputs * p->columns.outputs;
    struct pixel at = {0, 0, 0};
    while (at.image < p->images) {
        for (int32_t done = 0; done < pixels; done += p->band)
            at = compute_band(p, tensors, at, min_i32(p->band, pixels - done), &pass);
    }
    return 0;
}

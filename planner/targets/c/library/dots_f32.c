#include "dots_f32.h"

#include "codes.h"

/* A tile is one pixel by FILTERS, or PIXELS, which share the widening, by SHARED filters. */
#define PIXELS (VECTOR_REGISTERS >= 16 ? 4 : 2)
#define FILTERS 4
#define SHARED (CODES_ARE_INTEGERS || VECTOR_REGISTERS < 16 ? 2 : 3)
/* The filters that stay in the second cache while each tile of pixels, in the first, meets them. */
#define PANEL 48

/* Its filters are `spread` apart, so that each walks through a part of the weights of its own:
 * memory gives several such streams faster than one. Spare places repeat the last pixel or filter,
 * and are not stored. */
struct tile {
    int32_t pixels, filter, filters, spread;
    const float *x[PIXELS];
    ptrdiff_t y[PIXELS], addend[PIXELS];
    const code *weights;
};

static void locate(const struct matrices *m, const float *x, struct pixel *at, int32_t count,
                   struct tile *tile)
{
    for (int i = 0; i < PIXELS; i++) {
        tile->x[i] = x + image_offset(&m->x, at);
        tile->y[i] = image_offset(&m->y, at);
        tile->addend[i] = image_offset(&m->addend, at);
        if (i + 1 < count) pixel_next(at, m->rows, m->columns);
    }
    pixel_next(at, m->rows, m->columns);
    tile->pixels = count;
}

OWN_FRAME void finish(const struct matrices *m, void *const tensors[], const struct tile *tile,
                      float totals[PIXELS][FILTERS])
{
    const float *scale = tensors[3], *bias = tensors[4], *addend = tensors[5];
    for (int32_t i = 0; i < tile->pixels; i++) {
        for (int32_t f = 0; f < tile->filters; f++) {
            ptrdiff_t filter = tile->filter + f * tile->spread;
            float value = totals[i][f] * (scale ? scale[filter] : 1) + (bias ? bias[filter] : 0);
            if (addend) value += addend[tile->addend[i] + filter * m->addend.channel];
            value = m->low > value ? m->low : m->high < value ? m->high : value;
            ((float *)tensors[2])[tile->y[i] + filter * m->y.channel] = value;
        }
    }
}

INLINE void accumulate(vf sums[PIXELS][FILTERS], const struct tile *tile,
                       const code *const weights[FILTERS], const struct block blocks[FILTERS],
                       int32_t at, int32_t count, ptrdiff_t step, int pixels, int filters)
{
    vf w[FILTERS];
    UNROLL for (int f = 0; f < filters; f++) {
        w[f] = in_block(load_codes(weights[f], (size_t)at, count), &blocks[f]);
        KEEP_IN_REGISTER(w[f]);
    }
    UNROLL for (int i = 0; i < pixels; i++) {
        vf x = vf_load_strided(tile->x[i] + at * step, step, count);
        x = vf_first(x, count, vf_splat(0.0f));
        KEEP_IN_REGISTER(x);
        UNROLL for (int f = 0; f < filters; f++)
            sums[i][f] = vf_mul_add(x, w[f], sums[i][f]);
    }
}

INLINE void compute(const struct kernel_dots_f32 *p, void *const tensors[], const struct tile *tile,
                    ptrdiff_t step, int pixels, int filters, int is_ragged)
{
    const struct matrices *m = &p->product;
    const int32_t depth = m->depth, size = CODES_ARE_INTEGERS ? p->blocks.size : depth;
    const code *weights[FILTERS];
    struct row_blocks rows[FILTERS];
    vf sums[PIXELS][FILTERS];
    UNROLL for (int f = 0; f < filters; f++) {
        ptrdiff_t row = tile->filter + min_i32(f, tile->filters - 1) * tile->spread;
        weights[f] = tile->weights + row * m->weight_step;
        rows[f] = blocks_of_row(&p->blocks, tensors[7], tensors[6], row);
        UNROLL for (int i = 0; i < pixels; i++)
            sums[i][f] = vf_splat(0.0f);
    }
    for (int32_t at = 0, block = 0; at < depth; block++) {
        struct block blocks[FILTERS];
        UNROLL for (int f = 0; f < filters; f++)
            blocks[f] = block_at(&p->blocks, &rows[f], block);
        int32_t stop = at + min_i32(size, depth - at);
        for (; at + LANES <= stop; at += LANES)
            accumulate(sums, tile, weights, blocks, at, LANES, step, pixels, filters);
        if (is_ragged && at < stop)
            accumulate(sums, tile, weights, blocks, at, stop - at, step, pixels, filters);
        at = stop;
    }
    float totals[PIXELS][FILTERS];
    UNROLL for (int i = 0; i < pixels; i++) {
        UNROLL for (int f = 0; f < filters; f++)
            totals[i][f] = vf_total(sums[i][f]);
    }
    finish(m, tensors, tile, totals);
}

OWN_FRAME void compute_one(const struct kernel_dots_f32 *p, void *const tensors[],
                           const struct tile *tile)
{
    compute(p, tensors, tile, 1, 1, FILTERS, 0);
}

OWN_FRAME void compute_many(const struct kernel_dots_f32 *p, void *const tensors[],
                            const struct tile *tile)
{
    compute(p, tensors, tile, 1, PIXELS, SHARED, 0);
}

OWN_FRAME void compute_any(const struct kernel_dots_f32 *p, void *const tensors[],
                           const struct tile *tile)
{
    compute(p, tensors, tile, p->product.x.channel, 1, 2, 1);
}

/* Computes `pixels` results from `start` on, and returns the pixel after them. */
static struct pixel compute_band(const struct kernel_dots_f32 *p, void *const tensors[],
                                 struct pixel start, int32_t pixels)
{
    const struct matrices *m = &p->product;
    int is_usual = m->x.channel == 1 && (m->depth | p->blocks.size) % LANES == 0;
    int32_t height = is_usual && pixels > 1 ? PIXELS : 1;
    int32_t width = !is_usual ? 2 : pixels == 1 ? FILTERS : SHARED;
    struct pixel at = start;
    struct tile tile;
    tile.weights = (const code *)tensors[1] + (ptrdiff_t)start.image * m->weight_batch;
    for (int32_t first = 0, stop; first < m->filters; first = stop) {
        stop = pixels > height ? min_i32(first + PANEL, m->filters) : m->filters;
        tile.spread = (stop - first + width - 1) / width;
        at = start;
        for (int32_t done = 0; done < pixels; done += height) {
            locate(m, tensors[0], &at, min_i32(height, pixels - done), &tile);
            tile.filters = width;
            for (tile.filter = first; tile.filter < first + tile.spread; tile.filter++) {
                while (tile.filter + (tile.filters - 1) * tile.spread >= stop) tile.filters--;
                if (!is_usual) compute_any(p, tensors, &tile);
                else if (pixels == 1) compute_one(p, tensors, &tile);
                else compute_many(p, tensors, &tile);
            }
        }
    }
    return at;
}

int kernel_dots_f32(const struct kernel_dots_f32 *p, void *const tensors[])
{
    int32_t pixels = p->product.rows * p->product.columns;
    struct pixel at = {0, 0, 0};
    while (at.image < p->product.images) {
        for (int32_t done = 0; done < pixels; done += p->band)
            at = compute_band(p, tensors, at, min_i32(p->band, pixels - done));
    }
    return 0;
}

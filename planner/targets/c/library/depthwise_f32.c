#include "depthwise_f32.h"

#include "codes.h"
#include "epilogue.h"
#include "patch.h"

#define MOST_VECTORS (VECTOR_REGISTERS >= 16 ? 4 : 2)

/* A run of pixels in one row whose windows have the same part inside the image. */
struct run {
    const float *x, *scale, *bias, *addend;
    const code *weights, *zeros;
    float *y;
    int32_t pixels;
};

/* Several vectors at once hide the latency of each one's chain of additions. */
INLINE void compute(const struct kernel_depthwise_f32 *p, const struct run *at, int32_t rows,
                    int32_t columns, int32_t channel, int vectors, int32_t lanes)
{
    ptrdiff_t x_row = (ptrdiff_t)p->rows.dilation * p->x.row;
    ptrdiff_t x_column = (ptrdiff_t)p->columns.dilation * p->x.column;
    vf sums[MOST_VECTORS], zeros[MOST_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
        sums[v] = vf_splat(0.0f);
        zeros[v] = channel_zeros(at->zeros, p->zero, channel + v * LANES, lanes);
    }
    for (int32_t row = 0; row < rows; row++) {
        for (int32_t column = 0; column < columns; column++) {
            const float *x = at->x + (row * x_row + column * x_column + channel);
            const code *w = at->weights + ((row * p->columns.size + column) * p->channels + channel);
            UNROLL for (int v = 0; v < vectors; v++)
                sums[v] = vf_mul_add(vf_load(x + v * LANES, lanes),
                                     centred(load_codes(w, v * LANES, lanes), zeros[v]), sums[v]);
        }
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        int32_t first = channel + v * LANES;
        struct epilogue finish = epilogue_at(at->scale, at->bias, p->low, p->high, first, lanes);
        sums[v] = epilogue_apply(&finish, sums[v], at->addend, first, 1, lanes);
    }
    UNROLL for (int v = 0; v < vectors; v++)
        vf_store(at->y + channel + v * LANES, 1, sums[v], lanes);
}

INLINE void compute_run(const struct kernel_depthwise_f32 *restrict p, struct run at, int32_t rows,
                        int32_t columns)
{
    for (;;) {
        int32_t channel = 0;
        for (; channel + MOST_VECTORS * LANES <= p->channels; channel += MOST_VECTORS * LANES)
            compute(p, &at, rows, columns, channel, MOST_VECTORS, LANES);
        for (; channel < p->channels; channel += LANES)
            compute(p, &at, rows, columns, channel, 1, p->channels - channel);
        if (--at.pixels == 0) return;
        at.x += (ptrdiff_t)p->columns.stride * p->x.column, at.y += p->y.column;
        if (at.addend) at.addend += p->addend.column;
    }
}

/* The commonest case has loops of a known length. */
OWN_FRAME void compute_3x3(const struct kernel_depthwise_f32 *restrict p, const struct run *at)
{
    compute_run(p, *at, 3, 3);
}

OWN_FRAME void compute_any(const struct kernel_depthwise_f32 *restrict p, const struct run *at,
                           int32_t rows, int32_t columns)
{
    compute_run(p, *at, rows, columns);
}

int kernel_depthwise_f32(const struct kernel_depthwise_f32 *p, void *const tensors[])
{
    struct run run = {.scale = tensors[3], .bias = tensors[4], .zeros = tensors[6]};
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        run.x = (const float *)tensors[0] + patch.x;
        run.weights = (const code *)tensors[1] + patch.tap * p->channels;
        run.y = (float *)tensors[2] + image_offset(&p->y, &at);
        if (tensors[5]) run.addend = (const float *)tensors[5] + image_offset(&p->addend, &at);
        run.pixels = patches_alike(&p->columns, &patch, &at);
        if (LANES > 1 && patch.rows == 3 && patch.columns == 3) compute_3x3(p, &run);
        else compute_any(p, &run, patch.rows, patch.columns);
        at.column += run.pixels - 1;
    }
    return 0;
}

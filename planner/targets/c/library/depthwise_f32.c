#include "depthwise_f32.h"

#include "epilogue.h"
#include "patch.h"

#define MOST_VECTORS 4

/* Several vectors at once hide the latency of each one's chain of additions. */
INLINE void compute(const struct kernel_depthwise_f32 *p, void *const tensors[],
                    const struct pixel *at, const struct patch *patch, int32_t channel, int vectors,
                    int32_t lanes)
{
    const float *x = tensors[0], *weights = tensors[1];
    ptrdiff_t x_row = (ptrdiff_t)p->rows.dilation * p->x.row;
    ptrdiff_t x_column = (ptrdiff_t)p->columns.dilation * p->x.column;
    vf sums[MOST_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++)
        sums[v] = vf_splat(0.0f);
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + row * x_row + channel;
        ptrdiff_t w = (patch->tap + row * p->columns.size) * p->channels + channel;
        for (int32_t column = 0; column < patch->columns; column++) {
            UNROLL for (int v = 0; v < vectors; v++)
                sums[v] = vf_mul_add(vf_load(x + from + v * LANES, lanes),
                                     vf_load(weights + w + v * LANES, lanes), sums[v]);
            from += x_column, w += p->channels;
        }
    }
    ptrdiff_t addend = image_offset(&p->addend, at);
    float *y = (float *)tensors[2] + image_offset(&p->y, at);
    UNROLL for (int v = 0; v < vectors; v++, channel += LANES) {
        struct epilogue finish =
            epilogue_at(tensors[3], tensors[4], p->low, p->high, channel, lanes);
        vf value = epilogue_apply(&finish, sums[v], tensors[5], addend + channel, 1, lanes);
        vf_store(y + channel, 1, value, lanes);
    }
}

int kernel_depthwise_f32(const struct kernel_depthwise_f32 *restrict p,
                         void *const tensors[restrict])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        int32_t channel = 0;
        for (; channel + MOST_VECTORS * LANES <= p->channels; channel += MOST_VECTORS * LANES)
            compute(p, tensors, &at, &patch, channel, MOST_VECTORS, LANES);
        for (; channel < p->channels; channel += LANES)
            compute(p, tensors, &at, &patch, channel, 1, p->channels - channel);
    }
    return 0;
}

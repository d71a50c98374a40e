#include "depthwise_s16.h"

#include "core.h"
#include "patch.h"
#include "wide.h"

#define FEW 4

/* `width` is FEW or 1. A few channels at once share the work of walking over the window. */
HOT void compute_few(const struct kernel_depthwise_s16 *p, void *const tensors[],
                     const struct patch *patch, int32_t channel, int width, int16_t *y)
{
    const int16_t *x = tensors[0];
    const int8_t *weights = tensors[1], *shifts = tensors[5];
    const uint64_t *bias = tensors[3];
    const int32_t *multipliers = tensors[4], zero_point = p->x_zero_point;
    const ptrdiff_t step = (ptrdiff_t)p->columns.dilation * p->x.column, channels = p->channels;
    uint32_t sums[FEW] = {0};
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + (ptrdiff_t)row * p->rows.dilation * p->x.row + channel;
        ptrdiff_t w = (patch->tap + row * p->columns.size) * channels + channel;
        for (int32_t left = patch->columns; left > 0; left--, from += step, w += channels) {
            UNROLLED for (int i = 0; i < width; i++) sums[i] =
                add_product(sums[i], x[from + i] - zero_point, weights[w + i]);
        }
    }
    UNROLLED for (int i = 0; i < width; i++, channel++) y[channel] =
        wide_result(&p->rescale, bias[channel] + (uint64_t)(int32_t)sums[i],
                    (struct multiplier){multipliers[channel], shifts[channel]});
}

int kernel_depthwise_s16(const struct kernel_depthwise_s16 *p, void *const tensors[])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        int16_t *y = (int16_t *)tensors[2] + image_offset(&p->y, &at);
        int32_t channel = 0;
        for (; channel + FEW <= p->channels; channel += FEW)
            compute_few(p, tensors, &patch, channel, FEW, y);
        for (; channel < p->channels; channel++) compute_few(p, tensors, &patch, channel, 1, y);
    }
    return 0;
}

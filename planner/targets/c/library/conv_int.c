#include "conv_int.h"

#include "dot_bytes.h"
#include "patch.h"

static int64_t filter_sum(const struct kernel_conv_int *p, void *const tensors[],
                          const struct patch *patch, int32_t image, int32_t filter)
{
    ptrdiff_t x = patch->x + (ptrdiff_t)(filter / p->filters) * p->channels * p->x.channel;
    ptrdiff_t weights = (ptrdiff_t)image * p->weight_batch + (ptrdiff_t)filter * p->weight_filter;
    int32_t zero_point = tensors[7] ? ((const int16_t *)tensors[7])[filter] : p->weight_zero_point;
    /* A dot product of up to 2^15 bytes can't wrap. */
    int is_dot = p->x_element == ELEMENT_INT8 && p->weight_element == ELEMENT_INT8 &&
                 p->x.channel == 1 && p->weight_channel == 1 && p->channels <= 1 << 15;
    int64_t sum = 0;
    for (int32_t row = 0; row < patch->rows; row++) {
        for (int32_t column = 0; column < patch->columns; column++) {
            ptrdiff_t from =
                x + pixel_offset(&p->x, row * p->rows.dilation, column * p->columns.dilation);
            ptrdiff_t tap = patch->tap + row * p->columns.size + column;
            ptrdiff_t w = weights + tap * p->channels * p->weight_channel;
            if (is_dot) {
                sum += dot_bytes((const int8_t *)tensors[0] + from, p->x_zero_point,
                                 (const int8_t *)tensors[1] + w, zero_point, p->channels);
                continue;
            }
            for (int32_t i = 0; i < p->channels; i++, from += p->x.channel, w += p->weight_channel)
                sum += (load_integer(tensors[0], from, p->x_element) - p->x_zero_point) *
                       (load_integer(tensors[1], w, p->weight_element) - zero_point);
        }
    }
    return sum;
}

int kernel_conv_int(const struct kernel_conv_int *p, void *const tensors[])
{
    const int32_t *multipliers = tensors[4], *addend = tensors[6];
    const int8_t *shifts = tensors[5];
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        for (int32_t f = 0; f < p->groups * p->filters; f++) {
            int64_t sum = filter_sum(p, tensors, &patch, at.image, f);
            ptrdiff_t to = image_offset(&p->y, &at) + (ptrdiff_t)f * p->y.channel;
            if (p->y_element == ELEMENT_FLOAT32) {
                float scale = multiplier_real((struct multiplier){multipliers[f], shifts[f]});
                float bias = tensors[3] ? ((const float *)tensors[3])[f] : 0;
                store_float(tensors[2], to, (float)sum * scale + bias);
                continue;
            }
            if (addend)
                sum += addend[image_offset(&p->addend, &at) + (ptrdiff_t)f * p->addend.channel];
            if (tensors[3])
                sum = (int64_t)((uint64_t)sum +
                                (uint64_t)load_integer(tensors[3], f, p->bias_element));
            if (multipliers)
                sum = rescaled_by(&p->rescale, sum, (struct multiplier){multipliers[f], shifts[f]});
            store_integer(tensors[2], to, p->y_element, sum);
        }
    }
    return 0;
}

/* Float convolution in any layout, and so matrix products and transposed convolutions too.
 * Tensors: x, weights, y, then scale, bias, addend and zero points, each of which may be NULL.
 *
 * It needs no scratch. It finishes one band of pixels, for every group and filter, before it reads
 * for the next band. */
#ifndef KERNELS_CONV_F32_H
#define KERNELS_CONV_F32_H

#include "window.h"

#define CONV_F32_PIXELS 6
#define CONV_F32_FILTERS 16

struct kernel_conv_f32 {
    int32_t images, groups;
    int32_t channels, filters; /* of one group */
    struct window_axis rows, columns;
    struct image_strides x, y, addend;
    /* Packed weights are [group][block of filters][tap][channel][filter].
     * Otherwise they are a matrix for each image, with a row for each tap and channel. */
    int32_t is_packed, weight_step, weight_batch;
    int32_t band; /* the pixels that pass over one block of weights while it is in the cache */
    int32_t zero; /* of integer weights, unless each filter has its own */
    float low, high;
};

int kernel_conv_f32(const struct kernel_conv_f32 *p, void *const tensors[]);

#endif

/* int8 convolution of each channel with its own filter, pixel by pixel. Channels are dense.
 * Tensors: x, weights as [tap][channel], y, bias, multipliers, shifts. */
#ifndef KERNELS_DEPTHWISE_S8_H
#define KERNELS_DEPTHWISE_S8_H

#include "channels_s8.h"
#include "window.h"

struct kernel_depthwise_s8 {
    int32_t images, channels;
    struct window_axis rows, columns;
    struct image_strides x, y;
    int32_t x_extent; /* x[0] to x[x_extent - 1] can be loaded */
    int32_t x_zero_point, weight_zero_point;
    struct range_s8 range;
};

int kernel_depthwise_s8(const struct kernel_depthwise_s8 *p, void *const tensors[]);

#endif

/* Float convolution of each channel with its own filter, pixel by pixel. Channels are dense.
 * Tensors: x, weights as [tap][channel], y, then scale, bias, addend and zero points, each of which
 * may be NULL. */
#ifndef KERNELS_DEPTHWISE_F32_H
#define KERNELS_DEPTHWISE_F32_H

#include "window.h"

struct kernel_depthwise_f32 {
    int32_t images, channels;
    struct window_axis rows, columns;
    struct image_strides x, y, addend;
    int32_t zero; /* of integer weights, unless each channel has its own */
    float low, high;
};

int kernel_depthwise_f32(const struct kernel_depthwise_f32 *p, void *const tensors[]);

#endif

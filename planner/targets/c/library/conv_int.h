/* The integer convolutions and matrix products that have no faster kernel: 16-bit ones, those
 * whose weights are computed or have a zero point, and running totals. It works pixel by pixel.
 * Tensors: x, weights, y, then bias, multipliers, shifts, int32 addends and each filter's int16
 * zero point, which may be NULL. With no multipliers, the result is the sum itself. A float result
 * is the scaled sum, plus a float bias. */
#ifndef KERNELS_CONV_INT_H
#define KERNELS_CONV_INT_H

#include "elements.h"
#include "rescale.h"
#include "window.h"

struct kernel_conv_int {
    int32_t images, groups;
    int32_t channels, filters; /* of one group */
    struct window_axis rows, columns;
    struct image_strides x, y, addend;
    int32_t weight_batch; /* each image's weights are [filter][tap][channel], with these strides */
    int32_t weight_filter, weight_channel;
    int32_t x_element, weight_element, bias_element, y_element;
    int32_t x_zero_point, weight_zero_point;
    struct rescale rescale;
};

int kernel_conv_int(const struct kernel_conv_int *p, void *const tensors[]);

#endif

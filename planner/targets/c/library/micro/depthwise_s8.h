/* int8 convolution of each channel with its own filter, on a 32-bit core. Channels are dense.
 * Tensors: x, weights, y, bias, multipliers, shifts.
 *
 * The weights are [group of TAP_LANES channels][tap][lane]. A last group that would not be full
 * starts early and repeats some channels, unless it is the only one. No result is stored before all
 * its inputs are read. */
#ifndef KERNELS_DEPTHWISE_S8_H
#define KERNELS_DEPTHWISE_S8_H

#include "store_s8.h"
#include "window.h"

#define DEPTHWISE_SUMS 144 /* on the stack */

struct kernel_depthwise_s8 {
    int32_t images, channels;
    struct window_axis rows, columns;
    struct image_strides x, y;
    int32_t x_extent; /* x[0] to x[x_extent - 1] can be loaded */
    int32_t x_zero_point, weight_zero_point;
    struct results_s8 results;
};

int kernel_depthwise_s8(const struct kernel_depthwise_s8 *p, void *const tensors[]);

#endif

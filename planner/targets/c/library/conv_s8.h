/* int8 convolution and matrix product, for results whose channels are dense.
 * Tensors: x, weights, y, bias, multipliers, shifts, scratch or NULL.
 *
 * The windows of a few pixels are copied into a buffer on the stack, and multiplied by each block
 * of filters in turn. A window that is too deep for the buffer is read again, a part at a time, for
 * each block; scratch that holds it whole saves that work. The weights are packed as
 * [group][block of filters][pair of window positions][filter][2].
 *
 * Padding reads as x's zero point, and the bias has that times each filter's weights taken off. */
#ifndef KERNELS_CONV_S8_H
#define KERNELS_CONV_S8_H

#include "channels_s8.h"
#include "window.h"

#define CONV_S8_DEPTH 96 /* of the buffer on the stack */

struct kernel_conv_s8 {
    int32_t images, groups;
    int32_t channels, filters; /* of one group */
    struct window_axis rows, columns;
    struct image_strides x, y;
    int32_t x_extent; /* x[0] to x[x_extent - 1] can be loaded */
    int32_t x_zero_point, weight_zero_point;
    struct range_s8 range;
};

int kernel_conv_s8(const struct kernel_conv_s8 *p, void *const tensors[]);

#endif

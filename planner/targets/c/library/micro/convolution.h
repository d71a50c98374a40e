/* The descriptor of an integer convolution or matrix product on a 32-bit core, for results whose
 * channels are dense. Tensors: x, weights, y, bias, multipliers, shifts.
 *
 * A tile of pixels is multiplied by each block of filters in turn. Its windows are gathered on the
 * stack, with the zero point as their padding, so the bias must make up for the zero point. A
 * window that is too deep is read again, a part at a time, for each block.
 *
 * Each group's filters are padded to an even count, and laid out as multiply.h says. */
#ifndef KERNELS_CONVOLUTION_H
#define KERNELS_CONVOLUTION_H

#include "window.h"

#define CONVOLUTION_FIELDS                                                                         \
    int32_t images, groups;                                                                        \
    int32_t channels, filters; /* of one group */                                                  \
    struct window_axis rows, columns;                                                              \
    struct image_strides x, y;                                                                     \
    int32_t x_extent; /* x[0] to x[x_extent - 1] can be loaded */                                  \
    int32_t x_zero_point, weight_zero_point;                                                       \
    int32_t part; /* how much of a window is gathered at a time */

#endif

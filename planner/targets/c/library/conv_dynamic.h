/* A convolution of int8 or uint8 whose zero points are tensors, summed exactly in int32. A matrix
 * product is one with a window of a single tap.
 *
 * Tensors: x, the weights, y, and then the parameters, each broadcast to y's shape. With the last
 * three, y is `round((sum + bias) * scale) + zero`. All are floats but for the int32 bias. */
#ifndef KERNELS_CONV_DYNAMIC_H
#define KERNELS_CONV_DYNAMIC_H

#include "linear_map.h"
#include "window.h"

enum parameter { X_ZERO, WEIGHT_ZERO, BIAS, SCALE, Y_ZERO, PARAMETERS };

struct kernel_conv_dynamic {
    int32_t images, groups, channels, filters; /* the last two are of one group */
    int32_t is_x_signed, is_weight_signed, y_element;
    struct window_axis rows, columns;
    struct image_strides x, y, parameters[PARAMETERS];
    struct image_strides weights; /* with a filter for each image */
    int32_t weight_batch;         /* from one image's filters to the next one's */
};

int kernel_conv_dynamic(const struct kernel_conv_dynamic *p, void *const tensors[]);

#endif

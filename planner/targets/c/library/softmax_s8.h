/* The softmax of int8 values along the last axis, as int8 or int16.
 * Tensors: x, y, and the exponential of each distance below the maximum, with 31 fraction bits. */
#ifndef KERNELS_SOFTMAX_S8_H
#define KERNELS_SOFTMAX_S8_H

#include "elements.h"
#include "walk.h"

struct kernel_softmax_s8 {
    int32_t y_element;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_softmax_s8(const struct kernel_softmax_s8 *p, void *const tensors[]);

#endif

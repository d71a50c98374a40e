/* The softmax of int16 values along the last axis.
 * Tensors: x, y, and 513-point tables of the exponential and of 1 / (1 + x). */
#ifndef KERNELS_SOFTMAX_S16_H
#define KERNELS_SOFTMAX_S16_H

#include "rescale.h"
#include "walk.h"

struct kernel_softmax_s16 {
    struct multiplier multiplier; /* scales x - maximum, so that -65535 stands for -10 */
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_softmax_s16(const struct kernel_softmax_s16 *p, void *const tensors[]);

#endif

/* The softmax of beta * x along the last axis, or its logarithm. Tensors: x, y. */
#ifndef KERNELS_SOFTMAX_F32_H
#define KERNELS_SOFTMAX_F32_H

#include "walk.h"

struct kernel_softmax_f32 {
    float beta;
    int32_t is_log, zero_nans;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_softmax_f32(const struct kernel_softmax_f32 *p, void *const tensors[]);

#endif

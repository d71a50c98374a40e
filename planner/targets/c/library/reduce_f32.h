/* Combines the elements along some axes, and divides by `divisor`.
 * Tensors: x, y, and the totals so far or NULL. */
#ifndef KERNELS_REDUCE_F32_H
#define KERNELS_REDUCE_F32_H

#include "reduction.h"

struct kernel_reduce_f32 {
    int32_t operation;
    float start, divisor;
    struct reduction axes;
};

int kernel_reduce_f32(const struct kernel_reduce_f32 *p, void *const tensors[]);

#endif

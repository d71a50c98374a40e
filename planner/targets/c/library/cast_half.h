/* Converts between float32 and float16 or bfloat16, rounding ties to even. Tensors: x, y. */
#ifndef KERNELS_CAST_HALF_H
#define KERNELS_CAST_HALF_H

#include "walk.h"

struct kernel_cast_half {
    int32_t widens, is_bfloat;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_cast_half(const struct kernel_cast_half *p, void *const tensors[]);

#endif

/* Adds, subtracts or multiplies int8 values on a 32-bit core. Tensors: a, b, y. */
#ifndef KERNELS_BINARY_S8_H
#define KERNELS_BINARY_S8_H

#include "scaling.h"
#include "walk.h"

struct kernel_binary_s8 {
    int32_t multiplies, low, high;
    struct arithmetic by;
    int32_t shape[WALK_RANK], a[WALK_RANK], b[WALK_RANK], y[WALK_RANK];
};

int kernel_binary_s8(const struct kernel_binary_s8 *p, void *const tensors[]);

#endif

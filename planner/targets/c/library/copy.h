/* Copies elements between any strides, in ascending order. Tensors: x, y. */
#ifndef KERNELS_COPY_H
#define KERNELS_COPY_H

#include "walk.h"

struct kernel_copy {
    int32_t element_bytes; /* 1, 2, 4 or 8 */
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_copy(const struct kernel_copy *p, void *const tensors[]);

#endif

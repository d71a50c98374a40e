/* Picks each element from one of two tensors. Tensors: condition, a, b, y. */
#ifndef KERNELS_WHERE_H
#define KERNELS_WHERE_H

#include "walk.h"

struct kernel_where {
    int32_t element_bytes;
    int32_t shape[WALK_RANK], condition[WALK_RANK], a[WALK_RANK], b[WALK_RANK], y[WALK_RANK];
};

int kernel_where(const struct kernel_where *p, void *const tensors[]);

#endif

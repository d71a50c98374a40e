/* The `count` extremes of each row of the last axis, in order. Of equal values the earlier comes
 * first, and a NaN comes after every number. Tensors: x, the values, their int64 positions. */
#ifndef KERNELS_TOP_K_H
#define KERNELS_TOP_K_H

#include "elements.h"
#include "walk.h"

struct kernel_top_k {
    int32_t element, element_bytes, is_largest, count;
    int32_t shape[WALK_RANK], x[WALK_RANK], values[WALK_RANK], positions[WALK_RANK];
};

int kernel_top_k(const struct kernel_top_k *p, void *const tensors[]);

#endif

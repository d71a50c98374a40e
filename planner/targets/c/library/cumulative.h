/* Running sums or products along the last axis. Tensors: x, y. */
#ifndef KERNELS_CUMULATIVE_H
#define KERNELS_CUMULATIVE_H

#include "elements.h"
#include "walk.h"

struct kernel_cumulative {
    int32_t element, is_product, is_exclusive;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_cumulative(const struct kernel_cumulative *p, void *const tensors[]);

#endif

/* The int64 position of the extreme along the last axis. A NaN beats any number. Tensors: x, y. */
#ifndef KERNELS_ARG_REDUCE_H
#define KERNELS_ARG_REDUCE_H

#include "elements.h"
#include "walk.h"

struct kernel_arg_reduce {
    int32_t element, is_max, takes_last;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_arg_reduce(const struct kernel_arg_reduce *p, void *const tensors[]);

#endif

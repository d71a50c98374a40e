/* Any function of an int8, from a table of its results for -128 to 127. Tensors: x, y, table. */
#ifndef KERNELS_LOOKUP_S8_H
#define KERNELS_LOOKUP_S8_H

#include "walk.h"

struct kernel_lookup_s8 {
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_lookup_s8(const struct kernel_lookup_s8 *p, void *const tensors[]);

#endif

/* Evenly spaced integers. Tensors: y, which is dense. */
#ifndef KERNELS_RANGE_H
#define KERNELS_RANGE_H

#include "elements.h"

struct kernel_range {
    int32_t element, count, start, step;
};

int kernel_range(const struct kernel_range *p, void *const tensors[]);

#endif

/* Copies the slices that the indices pick. Tensors, all dense: x, indices, y.
 * A negative index counts from the end. One that is out of range makes it fail. */
#ifndef KERNELS_GATHER_H
#define KERNELS_GATHER_H

#include "elements.h"

#define GATHER_AXES 5

/* x is [batches][outer][choices on each axis][slice_bytes], the indices are [batches][picks][axes],
 * and y is [batches][outer][picks][slice_bytes]. */
struct kernel_gather {
    int32_t batches, outer, picks, slice_bytes, index_element;
    int32_t axes, choices[GATHER_AXES];
};

int kernel_gather(const struct kernel_gather *p, void *const tensors[]);

#endif

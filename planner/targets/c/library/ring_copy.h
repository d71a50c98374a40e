/* Copies a line of positions out of a ring, or into it. Each row of the walk is one ring.
 * Tensors: the ring, the line, and the int32 that says where the ring's oldest position is. */
#ifndef KERNELS_RING_COPY_H
#define KERNELS_RING_COPY_H

#include "walk.h"

struct kernel_ring_copy {
    int32_t is_write, element_bytes, position_elements;
    int32_t size, start; /* in positions; the start counts from the oldest */
    int32_t shape[WALK_RANK], ring[WALK_RANK], line[WALK_RANK];
};

int kernel_ring_copy(const struct kernel_ring_copy *p, void *const tensors[]);

#endif

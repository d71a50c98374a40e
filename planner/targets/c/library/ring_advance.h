/* Moves the place of a ring's oldest position on by a hop. Tensors, each one int32: x, y. */
#ifndef KERNELS_RING_ADVANCE_H
#define KERNELS_RING_ADVANCE_H

#include "common.h"

struct kernel_ring_advance {
    uint32_t size, hop;
};

int kernel_ring_advance(const struct kernel_ring_advance *p, void *const tensors[]);

#endif

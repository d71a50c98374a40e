/* Turns a ring: moves the rows that are still needed from its end to its start. Tensor: the ring. */
#ifndef KERNELS_TURN_H
#define KERNELS_TURN_H

#include "common.h"

struct kernel_turn {
    int32_t from, bytes;
};

int kernel_turn(const struct kernel_turn *p, void *const tensors[]);

#endif

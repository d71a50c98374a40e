/* A function of each pair of floats, clamped to [low, high]. Tensors: a, b, y. */
#ifndef KERNELS_BINARY_F32_H
#define KERNELS_BINARY_F32_H

#include "walk.h"

enum binary_operation {
    BINARY_ADD,
    BINARY_DIV,
    BINARY_MAX,
    BINARY_MIN,
    BINARY_MOD,
    BINARY_MUL,
    BINARY_POW,
    BINARY_PRELU,
    BINARY_SQUARED_DIFFERENCE,
    BINARY_SUB
};

struct kernel_binary_f32 {
    int32_t operation;
    float low, high;
    int32_t shape[WALK_RANK], a[WALK_RANK], b[WALK_RANK], y[WALK_RANK];
};

int kernel_binary_f32(const struct kernel_binary_f32 *p, void *const tensors[]);

#endif

/* Divides int8 rows by their Euclidean lengths, giving steps of 1/128. Tensors: x, y. */
#ifndef KERNELS_UNIT_LENGTH_S8_H
#define KERNELS_UNIT_LENGTH_S8_H

#include "walk.h"

struct kernel_unit_length_s8 {
    int32_t zero_point;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_unit_length_s8(const struct kernel_unit_length_s8 *p, void *const tensors[]);

#endif

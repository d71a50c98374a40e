/* A function of each quantised int16. Tensors: x, y, and the table of squash.h or NULL. */
#ifndef KERNELS_UNARY_S16_H
#define KERNELS_UNARY_S16_H

#include "rescale.h"
#include "squash.h"
#include "walk.h"

/* A ramp is two straight lines that meet at the real number zero. */
enum unary_s16_operation { S16_RAMP, S16_MIRRORED_RAMP, S16_SIGMOID, S16_TANH };

struct kernel_unary_s16 {
    int32_t operation;
    struct squash squash;
    int32_t x_zero_point, negative_sign;
    struct multiplier positive, negative;
    int32_t zero_point, low, high;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_unary_s16(const struct kernel_unary_s16 *p, void *const tensors[]);

#endif

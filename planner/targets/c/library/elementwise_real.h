/* A function of each pair of real numbers, quantised, in ascending order. Tensors: a, b, y.
 * An operation of one operand is given it twice. */
#ifndef KERNELS_ELEMENTWISE_REAL_H
#define KERNELS_ELEMENTWISE_REAL_H

#include "real.h"
#include "walk.h"

enum scaled_operation {
    SCALED_REQUANTISE,
    SCALED_ADD,
    SCALED_SUB,
    SCALED_MUL,
    SCALED_DIV,
    SCALED_MAX,
    SCALED_MIN,
    SCALED_PRELU
};

/* For int8, a shortcut without floats. With the zero points removed, the result has
 * (a * unit * a_factor + b * unit * b_factor) / 2^32 steps, or for a product, a * b in place of a.
 * That is right unless it is within margin / 2^32 of a half. A margin of 0 turns it off. */
struct real_shortcut {
    int32_t unit, a_factor, b_factor, margin;
};

struct kernel_elementwise_real {
    int32_t operation;
    struct real_operand first, second;
    struct real_result result;
    struct real_shortcut shortcut;
    int32_t shape[WALK_RANK], a[WALK_RANK], b[WALK_RANK], y[WALK_RANK];
};

int kernel_elementwise_real(const struct kernel_elementwise_real *p, void *const tensors[]);

#endif

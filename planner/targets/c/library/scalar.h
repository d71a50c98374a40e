/* Casts, comparisons, logic and integer arithmetic, one element at a time. Tensors: a, b, y.
 * An operation of one operand is given it twice. Integers wrap, and dividing by zero gives 0. */
#ifndef KERNELS_SCALAR_H
#define KERNELS_SCALAR_H

#include "elements.h"
#include "walk.h"

enum scalar_operation {
    SCALAR_CAST,
    SCALAR_IS_NAN,
    SCALAR_EQUAL,
    SCALAR_LESS,
    SCALAR_LESS_OR_EQUAL,
    SCALAR_GREATER,
    SCALAR_GREATER_OR_EQUAL,
    SCALAR_ADD,
    SCALAR_SUB,
    SCALAR_MUL,
    SCALAR_DIV,
    SCALAR_FLOOR_DIV,
    SCALAR_MOD,
    SCALAR_MAX,
    SCALAR_MIN,
    SCALAR_AND,
    SCALAR_OR,
    SCALAR_XOR,
    SCALAR_NOT,
    SCALAR_NEG,
    SCALAR_ABS,
    SCALAR_SIGN,
    SCALAR_POW,
    SCALAR_PRELU,
    SCALAR_SQUARED_DIFFERENCE,
    SCALAR_TRUNCATED_MOD,
    SCALAR_SHIFT_LEFT,
    SCALAR_SHIFT_RIGHT
};

struct kernel_scalar {
    int32_t operation, operand_element, result_element;
    int32_t shape[WALK_RANK], a[WALK_RANK], b[WALK_RANK], y[WALK_RANK];
};

int kernel_scalar(const struct kernel_scalar *p, void *const tensors[]);

#endif

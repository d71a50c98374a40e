/* The rare functions of floats, and arithmetic on float64, one element at a time in double
 * precision. It is apart from `scalar` so that other models link none of that arithmetic.
 * Tensors: a, b, y. An operation of one operand is given it twice. */
#ifndef KERNELS_SCALAR_REAL_H
#define KERNELS_SCALAR_REAL_H

#include "elements.h"
#include "walk.h"

enum real_operation {
    REAL_CAST,
    REAL_ABS,
    REAL_ACOS,
    REAL_ACOSH,
    REAL_ADD,
    REAL_ASIN,
    REAL_ASINH,
    REAL_ATAN,
    REAL_ATANH,
    REAL_CEIL,
    REAL_COS,
    REAL_COSH,
    REAL_DIV,
    REAL_EQUAL,
    REAL_ERF,
    REAL_EXP,
    REAL_EXPM1,
    REAL_FLOOR,
    REAL_GREATER,
    REAL_GREATER_OR_EQUAL,
    REAL_IS_NAN,
    REAL_LESS,
    REAL_LESS_OR_EQUAL,
    REAL_LOG,
    REAL_LOG1P,
    REAL_MAX,
    REAL_MIN,
    REAL_MUL,
    REAL_NEG,
    REAL_POW,
    REAL_RECIPROCAL,
    REAL_ROUND,
    REAL_SIN,
    REAL_SINH,
    REAL_SQRT,
    REAL_SUB,
    REAL_TAN,
    REAL_TANH,
    REAL_TRUNCATED_MOD
};

struct kernel_scalar_real {
    int32_t operation, operand_element, result_element;
    int32_t shape[WALK_RANK], a[WALK_RANK], b[WALK_RANK], y[WALK_RANK];
};

int kernel_scalar_real(const struct kernel_scalar_real *p, void *const tensors[]);

#endif

/* Arithmetic and comparison of quantised values. Tensors: a, b, y. */
#ifndef KERNELS_BINARY_INT_H
#define KERNELS_BINARY_INT_H

#include "elements.h"
#include "rescale.h"
#include "walk.h"

enum quantised_operation {
    QUANTISED_ADD,
    QUANTISED_SUB,
    QUANTISED_MUL,
    QUANTISED_PRELU, /* b_multiplier scales the products of negative values */
    QUANTISED_SQUAREDDIFFERENCE,
    QUANTISED_EQUAL,
    QUANTISED_LESS,
    QUANTISED_LESS_OR_EQUAL,
    QUANTISED_GREATER,
    QUANTISED_GREATER_OR_EQUAL
};

struct kernel_binary_int {
    int32_t operation, element, y_element;
    int32_t a_zero_point, b_zero_point;
    /* Sums and comparisons bring each operand to one scale: multiplier * (x << left_shift). */
    int32_t left_shift;
    struct multiplier a_multiplier, b_multiplier;
    struct rescale rescale;
    int32_t shape[WALK_RANK], a[WALK_RANK], b[WALK_RANK], y[WALK_RANK];
};

int kernel_binary_int(const struct kernel_binary_int *p, void *const tensors[]);

#endif

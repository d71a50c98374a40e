/* A function of each float. Tensors: x, y. */
#ifndef KERNELS_UNARY_F32_H
#define KERNELS_UNARY_F32_H

#include "walk.h"

enum unary_operation {
    UNARY_ABS,
    UNARY_CEIL,
    UNARY_CLIP, /* between alpha and beta */
    UNARY_COS,
    UNARY_ELU, /* times beta */
    UNARY_ERF,
    UNARY_EXP,
    UNARY_FLOOR,
    UNARY_GELU,
    UNARY_GELU_TANH,
    UNARY_HARD_SIGMOID,
    UNARY_HARD_SWISH,
    UNARY_LEAKY_RELU,
    UNARY_LOG,
    UNARY_NEG,
    UNARY_RECIPROCAL,
    UNARY_REPLACE_NAN, /* with alpha */
    UNARY_ROUND,
    UNARY_RSQRT,
    UNARY_SIGMOID,
    UNARY_SIGN,
    UNARY_SILU,
    UNARY_SIN,
    UNARY_SOFTPLUS,
    UNARY_SOFTSIGN,
    UNARY_SQRT,
    UNARY_TANH
};

struct kernel_unary_f32 {
    int32_t operation;
    float alpha, beta;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_unary_f32(const struct kernel_unary_f32 *p, void *const tensors[]);

#endif

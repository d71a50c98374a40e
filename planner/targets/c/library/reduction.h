/* Which elements are combined into each result. */
#ifndef KERNELS_REDUCTION_H
#define KERNELS_REDUCTION_H

#include "walk.h"

enum reduce_operation { REDUCE_SUM, REDUCE_PROD, REDUCE_MAX, REDUCE_MIN };

struct reduction {
    /* The axes that are kept, with the strides of the operand, the result and carried totals. */
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK], carried[WALK_RANK];
    int32_t reduced_shape[WALK_RANK], reduced_x[WALK_RANK];
};

#endif

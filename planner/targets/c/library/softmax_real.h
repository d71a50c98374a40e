/* The softmax of real numbers along the last axis, quantised. Tensors: x, y, then with 30 fractional
 * bits, the exponentials of each low byte and of each high byte of a distance below the maximum. */
#ifndef KERNELS_SOFTMAX_REAL_H
#define KERNELS_SOFTMAX_REAL_H

#include "real.h"
#include "walk.h"

struct kernel_softmax_real {
    int32_t x_element;
    struct real_result result;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_softmax_real(const struct kernel_softmax_real *p, void *const tensors[]);

#endif

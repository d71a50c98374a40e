/* Quantises floats, dequantises to floats, or changes a quantisation, in ascending order.
 * Tensors: x, y. */
#ifndef KERNELS_REQUANTISE_H
#define KERNELS_REQUANTISE_H

#include "elements.h"
#include "rescale.h"
#include "walk.h"

struct kernel_requantise {
    int32_t x_element, y_element, x_zero_point;
    float scale; /* of the integers, when the other side is float */
    struct rescale rescale;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_requantise(const struct kernel_requantise *p, void *const tensors[]);

#endif

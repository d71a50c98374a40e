/* TensorFlow Lite's integer SVDF. Tensors, all dense: x, feature weights, time weights, bias or
 * NULL, the state, y, and the next state, which may replace the present one. */
#ifndef KERNELS_SVDF_S8_H
#define KERNELS_SVDF_S8_H

#include "elements.h"
#include "rescale.h"

struct kernel_svdf_s8 {
    int32_t batches, inputs, units, rank, memory;
    int32_t state_element; /* of the time weights too */
    int32_t x_zero_point, state_zero_point;
    struct rescale feature, output;
};

int kernel_svdf_s8(const struct kernel_svdf_s8 *p, void *const tensors[]);

#endif

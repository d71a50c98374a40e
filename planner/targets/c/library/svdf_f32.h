/* TensorFlow Lite's float SVDF. Tensors, all dense: x, feature weights, time weights, bias or
 * NULL, the state, y, and the next state, which may replace the present one. */
#ifndef KERNELS_SVDF_F32_H
#define KERNELS_SVDF_F32_H

#include "common.h"

struct kernel_svdf_f32 {
    int32_t batches, inputs, units, rank, memory;
    float low, high;
};

int kernel_svdf_f32(const struct kernel_svdf_f32 *p, void *const tensors[]);

#endif

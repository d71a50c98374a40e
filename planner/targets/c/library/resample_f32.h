/* Each element of a row of the last axis is a weighted sum of `taps` elements of the operand's row.
 *
 * Tensors: x, y, and for each of the row's elements its int32 positions and its weights. One whose
 * first position is negative lies outside the operand. */
#ifndef KERNELS_RESAMPLE_F32_H
#define KERNELS_RESAMPLE_F32_H

#include "walk.h"

struct kernel_resample_f32 {
    int32_t outputs, taps;
    float outside;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_resample_f32(const struct kernel_resample_f32 *p, void *const tensors[]);

#endif

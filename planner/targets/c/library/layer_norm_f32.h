/* Normalises along the last axis, which is dense. Tensors: x, y, scale or NULL, bias or NULL. */
#ifndef KERNELS_LAYER_NORM_F32_H
#define KERNELS_LAYER_NORM_F32_H

#include "walk.h"

struct kernel_layer_norm_f32 {
    float epsilon;
    int32_t is_centred;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_layer_norm_f32(const struct kernel_layer_norm_f32 *p, void *const tensors[]);

#endif

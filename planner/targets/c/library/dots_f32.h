/* Float matrix product whose weights have a dense row for each filter, `weight_step` apart.
 * Tensors: x, weights, y, then scale, bias, addend, the blocks' zero points and their scales, each
 * of which may be NULL.
 *
 * It finishes one band of pixels before it reads for the next band. */
#ifndef KERNELS_DOTS_F32_H
#define KERNELS_DOTS_F32_H

#include "blocks.h"
#include "matrices.h"

struct kernel_dots_f32 {
    struct matrices product;
    struct blocks blocks;
    int32_t band;
};

int kernel_dots_f32(const struct kernel_dots_f32 *p, void *const tensors[]);

#endif

/* Float matrix product of a few pixels, whose weights have a dense row for each input. It sweeps
 * them in the order of memory, and keeps the sums in y, whose channels are dense.
 * Tensors: x, weights, y, then scale, bias, addend and zero points, each of which may be NULL.
 *
 * It finishes one image before it reads for the next. */
#ifndef KERNELS_SWEEP_F32_H
#define KERNELS_SWEEP_F32_H

#include "matrices.h"

struct kernel_sweep_f32 {
    struct matrices product;
    int32_t zero;
};

int kernel_sweep_f32(const struct kernel_sweep_f32 *p, void *const tensors[]);

#endif

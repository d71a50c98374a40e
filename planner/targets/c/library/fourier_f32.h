/* The discrete Fourier transform of each row of the last axis, of any length.
 *
 * Tensors: the real parts of x and of y; the `length` complex roots of unity, in the transform's
 * direction; and scratch for twice as many complex numbers. */
#ifndef KERNELS_FOURIER_F32_H
#define KERNELS_FOURIER_F32_H

#include "walk.h"

struct kernel_fourier_f32 {
    int32_t length, inputs, outputs; /* the inputs that are left out are zeros */
    int32_t x_imaginary, y_imaginary; /* from a real part to its other one; 0 if y has none */
    int32_t has_imaginary_x, is_mirrored; /* an input stands for its mirror image too */
    float scale;
    int32_t shape[WALK_RANK], x[WALK_RANK], y[WALK_RANK];
};

int kernel_fourier_f32(const struct kernel_fourier_f32 *p, void *const tensors[]);

#endif

/* Convolution and matrix product of int16 values and int8 weights, as convolution.h describes.
 * The bias has 64 bits, and the other tables are those of a `struct multiplier`. */
#ifndef KERNELS_CONV_S16_H
#define KERNELS_CONV_S16_H

#include "convolution.h"
#include "rescale.h"

struct kernel_conv_s16 {
    CONVOLUTION_FIELDS
    struct rescale rescale;
};

int kernel_conv_s16(const struct kernel_conv_s16 *p, void *const tensors[]);

#endif

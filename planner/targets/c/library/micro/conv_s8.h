/* int8 convolution and matrix product, as convolution.h describes. */
#ifndef KERNELS_CONV_S8_H
#define KERNELS_CONV_S8_H

#include "convolution.h"
#include "store_s8.h"

struct kernel_conv_s8 {
    CONVOLUTION_FIELDS
    struct results_s8 results;
};

int kernel_conv_s8(const struct kernel_conv_s8 *p, void *const tensors[]);

#endif

/* An average of int8 pixels that is taken in pieces. Channels are dense.
 * Tensors: the pixels to add, or for the last step the result, and then the int32 totals. */
#ifndef KERNELS_TOTALS_S8_H
#define KERNELS_TOTALS_S8_H

#include "common.h"

struct kernel_totals_s8 {
    int32_t channels;
    int32_t pixels, stride; /* no pixels are the last step */
    int32_t is_first;
    int32_t divisor, low, high;
};

int kernel_totals_s8(const struct kernel_totals_s8 *p, void *const tensors[]);

#endif

/* The average of the real numbers under each window, quantised, pixel by pixel. Tensors: x, y. */
#ifndef KERNELS_POOL_REAL_H
#define KERNELS_POOL_REAL_H

#include "real.h"
#include "window.h"

struct kernel_pool_real {
    int32_t images, channels;
    struct window_axis rows, columns;
    struct counted_padding counted_rows, counted_columns;
    struct image_strides x, y;
    struct real_operand operand;
    struct real_result result;
};

int kernel_pool_real(const struct kernel_pool_real *p, void *const tensors[]);

#endif

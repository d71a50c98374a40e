/* The maximum or the average under each window, pixel by pixel. Tensors: x, y. */
#ifndef KERNELS_POOL_F32_H
#define KERNELS_POOL_F32_H

#include "window.h"

struct kernel_pool_f32 {
    int32_t is_average, images, channels;
    struct window_axis rows, columns;
    struct counted_padding counted_rows, counted_columns;
    struct image_strides x, y;
    float low, high;
};

int kernel_pool_f32(const struct kernel_pool_f32 *p, void *const tensors[]);

#endif

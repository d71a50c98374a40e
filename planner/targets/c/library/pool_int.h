/* The maximum or the average of the stored values under each window, pixel by pixel.
 * Padding never counts. Tensors: x, y. */
#ifndef KERNELS_POOL_INT_H
#define KERNELS_POOL_INT_H

#include "elements.h"
#include "window.h"

struct kernel_pool_int {
    int32_t is_average, images, channels;
    struct window_axis rows, columns;
    struct image_strides x, y;
    int32_t element, low, high;
};

int kernel_pool_int(const struct kernel_pool_int *p, void *const tensors[]);

#endif

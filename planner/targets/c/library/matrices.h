/* What the kernels share that multiply rows by a matrix, in the layout in which it is given. */
#ifndef KERNELS_MATRICES_H
#define KERNELS_MATRICES_H

#include "window.h"

/* Each pixel of x is a row of `depth` inputs. Each image may have a matrix of its own. */
struct matrices {
    int32_t images, rows, columns, depth, filters;
    struct image_strides x, y, addend;
    int32_t weight_step, weight_batch;
    float low, high;
};

#endif

/* Resamples the rows and columns of an image. Tensors: x, y, then for the rows and for the
 * columns, two int32 source positions for each result, then the share of the second of each two.
 * Shares are floats for float images, and otherwise int32 with `share_bits` fractional bits.
 * With no shares, the first position is copied. */
#ifndef KERNELS_RESIZE_H
#define KERNELS_RESIZE_H

#include "elements.h"
#include "rescale.h"
#include "window.h"

struct kernel_resize {
    int32_t images, rows, columns, channels; /* of the result */
    int32_t last_row, last_column;           /* of x, which the positions may be past */
    int32_t element, element_bytes;
    struct image_strides x, y;
    int32_t share_bits, x_zero_point;
    struct rescale rescale; /* of an integer blend, if it is in floats */
};

int kernel_resize(const struct kernel_resize *p, void *const tensors[]);

#endif

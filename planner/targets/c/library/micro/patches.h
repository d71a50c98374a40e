/* What taps.h is given: a run of pixels whose windows have the same taps inside the image, and
 * some groups of TAP_LANES channels. It defines TAP_LANES and sum_taps(patches). */
#ifndef KERNELS_PATCHES_H
#define KERNELS_PATCHES_H

#include "core.h"

/* The assembly loads these in order. No count is zero. Steps are in bytes. */
struct patches {
    int32_t rows, columns;
    ptrdiff_t row_step, column_step;
    ptrdiff_t weight_row_step, weight_group_step;
    int32_t zero_point;
    const int8_t *x;
    const int8_t *weights; /* [group][row][column][lane], from the first tap inside */
    const int32_t *bias;
    int32_t *sums; /* [pixel][pitch] */
    int32_t groups, pixels;
    ptrdiff_t pixel_step, pitch;
};

#endif

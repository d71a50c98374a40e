/* Convolution of each int16 channel with its own int8 filter, on a 32-bit core, pixel by pixel.
 * Channels are dense. Tensors: x, weights as [tap][channel], y, 64-bit bias, multipliers, shifts.
 */
#ifndef KERNELS_DEPTHWISE_S16_H
#define KERNELS_DEPTHWISE_S16_H

#include "rescale.h"
#include "window.h"

#define DEPTHWISE_S16_TAPS 256 /* the most, so that a sum fits in 32 bits */

struct kernel_depthwise_s16 {
    int32_t images, channels;
    struct window_axis rows, columns;
    struct image_strides x, y;
    int32_t x_zero_point, weight_zero_point; /* which must be 0 */
    struct rescale rescale;
};

int kernel_depthwise_s16(const struct kernel_depthwise_s16 *p, void *const tensors[]);

#endif

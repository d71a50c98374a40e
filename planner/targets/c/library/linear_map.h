/* Quantises or dequantises by scales and zero points that are tensors of floats.
 * Tensors: x, the scales, the zero points, y. Of x and y, one is float and one an integer. */
#ifndef KERNELS_LINEAR_MAP_H
#define KERNELS_LINEAR_MAP_H

#include "elements.h"
#include "walk.h"

struct kernel_linear_map {
    int32_t quantises, element;
    float low, high;
    int32_t shape[WALK_RANK], x[WALK_RANK], scale[WALK_RANK], zero[WALK_RANK], y[WALK_RANK];
};

/* Halves go to even, and a NaN gives `low`. */
INLINE int32_t nearest_stored(float steps, float zero, float low, float high)
{
    /* Adding this leaves no bits for a fraction. Whatever is too large for that is clamped. */
    volatile float shifted = steps + 0x1.8p23f;
    float value = (shifted - 0x1.8p23f) + zero;
    return (int32_t)(value > high ? high : value > low ? value : low);
}

int kernel_linear_map(const struct kernel_linear_map *p, void *const tensors[]);

#endif

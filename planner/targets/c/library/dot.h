/* Dot products of dense vectors, for the recurrent layers. */
#ifndef KERNELS_DOT_H
#define KERNELS_DOT_H

#include "dot_bytes.h"
#include "elements.h"

/* With the zero points removed, from element `first` of x, which is int8 or int16. */
INLINE int64_t dot_s8(const void *x, ptrdiff_t first, int32_t element, int32_t x_zero_point,
                      const int8_t *w, int32_t w_zero_point, int32_t count)
{
    if (element == ELEMENT_INT8)
        return dot_bytes((const int8_t *)x + first, x_zero_point, w, w_zero_point, count);
    const int16_t *halves = (const int16_t *)x + first;
    int64_t sum = 0;
    for (int32_t i = 0; i < count; i++) sum += (halves[i] - x_zero_point) * (w[i] - w_zero_point);
    return sum;
}

INLINE float dot_f32(const float *x, const float *w, int32_t count)
{
    float sum = 0.0f;
    for (int32_t i = 0; i < count; i++) sum += x[i] * w[i];
    return sum;
}

#endif

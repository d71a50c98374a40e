/* dot_bytes.h in plain C, which compilers vectorise. */
#ifndef KERNELS_PORTABLE_DOT_BYTES_H
#define KERNELS_PORTABLE_DOT_BYTES_H

#include "common.h"

INLINE int32_t dot_bytes(const int8_t *x, int32_t x_zero_point, const int8_t *w,
                         int32_t w_zero_point, int32_t count)
{
    uint32_t sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += (uint32_t)((int16_t)(x[i] - x_zero_point) * (int16_t)(w[i] - w_zero_point));
    return (int32_t)sum;
}

#endif

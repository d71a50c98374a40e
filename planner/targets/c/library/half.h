/* The bits of a float16 as those of a float32. */
#ifndef KERNELS_HALF_H
#define KERNELS_HALF_H

#include "common.h"

#define FLOAT_INFINITY 0x7f800000u
#define HALF_INFINITY 0x7c00u
#define REBIAS ((127u - 15) << 23)

INLINE uint32_t from_half(uint32_t half)
{
    uint32_t sign = (half & 0x8000u) << 16, size = half & 0x7fffu, bits;
    if (size >= HALF_INFINITY) return sign | FLOAT_INFINITY | size << 13;
    if (size >= 0x400u) return sign | ((size << 13) + REBIAS);
    float subnormal = (float)size * 0x1p-24f;
    memcpy(&bits, &subnormal, 4);
    return sign | bits;
}

INLINE float half_to_float(uint16_t half)
{
    uint32_t bits = from_half(half);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif

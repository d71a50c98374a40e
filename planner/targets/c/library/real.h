/* Stored integers as the floats that they stand for, rounded step by step as ONNX defines it. */
#ifndef KERNELS_REAL_H
#define KERNELS_REAL_H

#include "elements.h"

/* real = (stored - zero_point) * scale. A float operand is taken as it is. */
struct real_operand {
    int32_t element, zero_point;
    float scale;
};

struct real_result {
    int32_t element, zero_point, low, high;
    float scale;
};

/* The volatile keeps a compiler from fusing this product with a sum, which would round once less. */
INLINE float load_real(const void *from, ptrdiff_t index, const struct real_operand *x)
{
    if (x->element == ELEMENT_FLOAT32) return ((const float *)from)[index];
    int32_t centred = (int32_t)load_integer(from, index, x->element) - x->zero_point;
    volatile float real = (float)centred * x->scale;
    return real;
}

/* The stored value for this many steps from zero. Halves round to even, and NaN is the lowest.
 * Adding 1.5 * 2^23 leaves the nearest integer in the low bits, and needs no library call. */
INLINE int32_t stored_steps(float steps, const struct real_result *y)
{
    float bounded = steps > 0x1p17f ? 0x1p17f : steps > -0x1p17f ? steps : -0x1p17f;
    float shifted = bounded + 0x1.8p23f;
    int32_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    return clamp_i32(bits - 0x4B400000 + y->zero_point, y->low, y->high);
}

#endif

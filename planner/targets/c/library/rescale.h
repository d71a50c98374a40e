/* Scaling integers, rounded exactly as TensorFlow Lite Micro's reference kernels or ONNX round.
 * It relies on two's complement, and on >> keeping the sign, as every supported compiler does. */
#ifndef KERNELS_RESCALE_H
#define KERNELS_RESCALE_H

#include "common.h"

/* The real number value * 2^(shift - 31). The value is never negative. */
struct multiplier {
    int32_t value, shift;
};

/* From a sum to a stored value: clamp(multiplier * sum + zero_point, low, high). */
struct rescale {
    struct multiplier multiplier;
    int32_t zero_point, low, high;
    int32_t is_wide;   /* the sum has 64 bits, and is rounded once */
    int32_t in_floats; /* the multiplier is a float, and so is its product with the sum */
};

/* The product of two numbers with 31 fractional bits. Halves round up. */
INLINE int32_t high_product(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

/* x / 2^bits, for up to 31 bits. Halves round away from zero. */
INLINE int32_t rounding_shift(int32_t x, int32_t bits)
{
    int32_t mask = (int32_t)(((uint32_t)1 << bits) - 1);
    return (x >> bits) + ((x & mask) > (mask >> 1) + (x < 0));
}

INLINE int32_t saturating_shift(int32_t x, int bits)
{
    int64_t wide = (int64_t)x * (1 << bits);
    return wide > INT32_MAX ? INT32_MAX : wide < INT32_MIN ? INT32_MIN : (int32_t)wide;
}

INLINE int32_t multiplied(int32_t x, struct multiplier by)
{
    int32_t raised = (int32_t)((uint32_t)x << max_i32(by.shift, 0));
    return rounding_shift(high_product(raised, by.value), max_i32(-by.shift, 0));
}

INLINE int32_t multiplied_wide(int64_t x, struct multiplier by)
{
    uint64_t value = by.value < 0x7FFF0000 ? (uint64_t)(by.value + (1 << 15)) >> 16 : 0x7FFF;
    int32_t bits = 15 - by.shift;
    return (int32_t)((int64_t)((uint64_t)x * value + ((uint64_t)1 << (bits - 1))) >> bits);
}

/* For a multiplier that was made from a float. */
INLINE float multiplier_real(struct multiplier by)
{
    uint32_t bits = by.value ? ((uint32_t)(by.shift + 125) << 23) + ((uint32_t)by.value >> 7) : 0;
    float real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

/* Halves round to even. What is far out of any result's range saturates, and NaN is the lowest. */
INLINE int32_t nearest_even(float real)
{
    return fabsf(real) < 0x1p30f ? (int32_t)lrintf(real) : real > 0 ? 1 << 30 : -(1 << 30);
}

/* nearest_even((float)x * multiplier_real(by)), for an 8-bit result, and almost always without
 * floats. Their two roundings move a product below 256 by 2^-15 at most, so the exact product
 * rounds alike unless it is that close to a half. */
INLINE int32_t multiplied_as_float(int32_t x, struct multiplier by)
{
    if (by.shift <= 0 && by.shift >= -31) {
        int64_t fine = (((int64_t)x * by.value) >> (15 - by.shift)) + 0x8004;
        if (fine & 0xFFF8) return (int32_t)(fine >> 16);
    }
    return nearest_even((float)x * multiplier_real(by));
}

INLINE int32_t rescaled_by(const struct rescale *r, int64_t sum, struct multiplier by)
{
    int32_t scaled;
    if (r->in_floats && r->is_wide) scaled = nearest_even((float)sum * multiplier_real(by));
    else if (r->in_floats) scaled = multiplied_as_float((int32_t)sum, by);
    else scaled = r->is_wide ? multiplied_wide(sum, by) : multiplied((int32_t)sum, by);
    return clamp_i32((int32_t)((uint32_t)scaled + (uint32_t)r->zero_point), r->low, r->high);
}

INLINE int32_t rescaled(const struct rescale *r, int64_t sum)
{
    return rescaled_by(r, sum, r->multiplier);
}

/* sum / count. Halves round away from zero. */
INLINE int32_t rounded_mean(int32_t sum, int32_t count)
{
    /* Unsigned, since few 32-bit cores can divide more bits. */
    uint32_t size = sum < 0 ? 0 - (uint32_t)sum : (uint32_t)sum;
    size = (size + (uint32_t)count / 2) / (uint32_t)max_i32(count, 1);
    return (int32_t)(sum < 0 ? 0 - size : size);
}

#endif

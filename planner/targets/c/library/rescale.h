/* Fixed-point scaling, which rounds exactly as TensorFlow Lite Micro's reference kernels do.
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
    int32_t is_wide; /* the sum has 64 bits, and is rounded once */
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

INLINE int32_t rescaled_by(const struct rescale *r, int64_t sum, struct multiplier by)
{
    int32_t scaled = r->is_wide ? multiplied_wide(sum, by) : multiplied((int32_t)sum, by);
    return clamp_i32((int32_t)((uint32_t)scaled + (uint32_t)r->zero_point), r->low, r->high);
}

INLINE int32_t rescaled(const struct rescale *r, int64_t sum)
{
    return rescaled_by(r, sum, r->multiplier);
}

/* sum / count. Halves round away from zero. */
INLINE int32_t rounded_mean(int32_t sum, int32_t count)
{
    return (int32_t)(((int64_t)sum + (sum > 0 ? count / 2 : -(count / 2))) / max_i32(count, 1));
}

#endif

/* The sigmoid and the tanh of an int16, interpolated in a table of 65536 * sigmoid(i / 24). */
#ifndef KERNELS_SQUASH_H
#define KERNELS_SQUASH_H

#include "common.h"

/* x falls at x * multiplier / 2^shift in the table. */
struct squash {
    int32_t multiplier, shift;
};

/* The table at a position with `bits` fractional bits, and with as many more in the result. */
INLINE int32_t squash_lookup(const uint16_t *table, int64_t position, int bits, int32_t saturated)
{
    int64_t size = position < 0 ? -position : position;
    if (size >> bits >= 255) return saturated;
    int32_t index = (int32_t)(size >> bits), fraction = (int32_t)(size & ((1 << bits) - 1));
    return ((int32_t)table[index] << bits) + fraction * (table[index + 1] - table[index]);
}

INLINE int64_t squash_position(struct squash by, int32_t x)
{
    return ((int64_t)x * by.multiplier + (((int64_t)1 << by.shift) >> 1)) >> by.shift;
}

INLINE int32_t sigmoid_s16(const uint16_t *table, struct squash by, int32_t x)
{
    int64_t position = squash_position(by, x);
    int32_t upper = squash_lookup(table, position, 9, 0x7FFF << 10);
    return ((position >= 0 ? upper : (1 << 25) - upper - 1) + (1 << 9)) >> 10;
}

INLINE int32_t tanh_s16(const uint16_t *table, struct squash by, int32_t x)
{
    int64_t position = squash_position(by, x);
    int32_t upper = squash_lookup(table, position, 8, 0xFFFF << 8) - (1 << 23);
    return ((position >= 0 ? upper : -upper - 1) + (1 << 7)) >> 8;
}

#endif

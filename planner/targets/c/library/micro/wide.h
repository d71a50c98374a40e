/* Turns a 64-bit sum into an int16 result, on a core where 64-bit arithmetic is slow. */
#ifndef KERNELS_WIDE_H
#define KERNELS_WIDE_H

#include "core.h"
#include "rescale.h"

OWN_FRAME int32_t any_result(const struct rescale *r, int64_t sum, struct multiplier by)
{
    return rescaled_by(r, sum, by);
}

/* Almost every sum fits in 32 bits. Then `multiplied_wide` needs only a product's upper half. */
HOT int16_t wide_result(const struct rescale *r, uint64_t total, struct multiplier by)
{
    int32_t sum = (int32_t)total;
    if (!r->is_wide || r->in_floats || (int64_t)total != sum || (uint32_t)(by.shift + 31) > 29)
        return (int16_t)any_result(r, (int64_t)total, by);
    int32_t factor = by.value < 0x7FFF0000 ? (by.value + (1 << 15)) & ~0xFFFF : 0x7FFF0000;
    int32_t twice = (int32_t)((int64_t)sum * factor >> 32) >> (-by.shift - 2);
    return (int16_t)clamp_i32(((twice + 1) >> 1) + r->zero_point, r->low, r->high);
}

#endif

/* LANES floats at a time, so that each kernel is written once for every instruction set.
 *
 * Loads and stores take the count of elements that remain, and never touch more than that. The
 * vf_from functions widen a whole vector of narrow values. vf_at_least and vf_at_most keep a NaN
 * in their first argument. vf_as_exponent moves each lane's lowest bits to its exponent's place.
 */
#ifndef KERNELS_FLOATS_H
#define KERNELS_FLOATS_H

#include "half.h"

INLINE int32_t nibble(const uint8_t *bytes, size_t index)
{
    return bytes[index / 2] >> index % 2 * 4 & 15;
}

#if KERNELS_AVX2
#include "avx2/vf.h"
#elif KERNELS_NEON
#include "neon/vf.h"
#elif KERNELS_HELIUM_FLOAT
#include "helium/vf.h"
#else
#include "portable/vf.h"
#endif

#ifndef KEEP_IN_REGISTER
#define KEEP_IN_REGISTER(x) (void)0
#endif

/* All three keep a NaN. */
INLINE vf vf_max(vf a, vf b) { return vf_if_nan(b, b, vf_at_least(a, b)); }
INLINE vf vf_min(vf a, vf b) { return vf_if_nan(b, b, vf_at_most(a, b)); }

INLINE vf vf_clamp(vf x, float low, float high)
{
    return vf_at_most(vf_at_least(x, vf_splat(low)), vf_splat(high));
}

#endif

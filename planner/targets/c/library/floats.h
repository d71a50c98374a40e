/* LANES floats at a time, so that each kernel is written once for every path.
 *
 * Loads and stores take the count of elements that remain, and never touch more than that.
 */
#ifndef KERNELS_FLOATS_H
#define KERNELS_FLOATS_H

#include "common.h"

#if KERNELS_AVX2
#include <immintrin.h>

typedef __m256 vf;

INLINE __m256i vf_mask(int32_t count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vf vf_load(const float *from, int32_t count)
{
    return count >= LANES ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, vf_mask(count));
}

INLINE vf vf_splat(float x) { return _mm256_set1_ps(x); }
INLINE vf vf_add(vf a, vf b) { return _mm256_add_ps(a, b); }
INLINE vf vf_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
INLINE vf vf_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
INLINE vf vf_div(vf a, vf b) { return _mm256_div_ps(a, b); }
INLINE vf vf_mul_add(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vf vf_sqrt(vf x) { return _mm256_sqrt_ps(x); }
INLINE vf vf_abs(vf x) { return _mm256_andnot_ps(vf_splat(-0.0f), x); }
INLINE vf vf_at_least(vf x, vf low) { return _mm256_max_ps(low, x); }
INLINE vf vf_at_most(vf x, vf high) { return _mm256_min_ps(high, x); }

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise)
{
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vf vf_if_nan(vf x, vf then, vf otherwise)
{
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
}

/* The first `count` lanes of x, and `rest` in the others. */
INLINE vf vf_first(vf x, int32_t count, vf rest)
{
    return count >= LANES ? x : _mm256_blendv_ps(rest, x, _mm256_castsi256_ps(vf_mask(count)));
}

INLINE float vf_total(vf x)
{
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

INLINE float vf_largest(vf x)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

INLINE vf vf_load_strided(const float *from, ptrdiff_t stride, int32_t count)
{
    if (stride == 1) return vf_load(from, count);
    if (stride == 0) return vf_splat(*from);
    __m256i offsets = _mm256_mullo_epi32(_mm256_set1_epi32((int32_t)stride),
                                         _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    vf mask = _mm256_castsi256_ps(vf_mask(count));
    return _mm256_mask_i32gather_ps(_mm256_setzero_ps(), from, offsets, mask, sizeof(float));
}

INLINE void vf_store(float *to, ptrdiff_t stride, vf x, int32_t count)
{
    if (stride == 1 && count >= LANES) {
        _mm256_storeu_ps(to, x);
        return;
    }
    for (int32_t lane = 0; lane < min_i32(count, LANES); lane++)
        to[lane * stride] = _mm256_cvtss_f32(_mm256_permutevar8x32_ps(x, _mm256_set1_epi32(lane)));
}

#else

typedef float vf;

INLINE vf vf_load(const float *from, int32_t count) { return (void)count, *from; }
INLINE vf vf_splat(float x) { return x; }
INLINE vf vf_add(vf a, vf b) { return a + b; }
INLINE vf vf_sub(vf a, vf b) { return a - b; }
INLINE vf vf_mul(vf a, vf b) { return a * b; }
INLINE vf vf_div(vf a, vf b) { return a / b; }
INLINE vf vf_mul_add(vf a, vf b, vf c) { return a * b + c; }
INLINE vf vf_sqrt(vf x) { return sqrtf(x); }
INLINE vf vf_abs(vf x) { return fabsf(x); }
INLINE vf vf_at_least(vf x, vf low) { return low > x ? low : x; }
INLINE vf vf_at_most(vf x, vf high) { return high < x ? high : x; }
INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) { return a < b ? then : otherwise; }
INLINE vf vf_if_nan(vf x, vf then, vf otherwise) { return isnan(x) ? then : otherwise; }
INLINE vf vf_first(vf x, int32_t count, vf rest) { return count > 0 ? x : rest; }
INLINE float vf_total(vf x) { return x; }
INLINE float vf_largest(vf x) { return x; }

INLINE vf vf_load_strided(const float *from, ptrdiff_t stride, int32_t count)
{
    return (void)stride, vf_load(from, count);
}

INLINE void vf_store(float *to, ptrdiff_t stride, vf x, int32_t count)
{
    (void)stride, (void)count, *to = x;
}

#endif

/* All three keep a NaN. */
INLINE vf vf_max(vf a, vf b) { return vf_if_nan(b, b, vf_at_least(a, b)); }
INLINE vf vf_min(vf a, vf b) { return vf_if_nan(b, b, vf_at_most(a, b)); }

INLINE vf vf_clamp(vf x, float low, float high)
{
    return vf_at_most(vf_at_least(x, vf_splat(low)), vf_splat(high));
}

#endif

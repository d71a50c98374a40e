/* floats.h with AVX2 and FMA. */
#ifndef KERNELS_AVX2_VF_H
#define KERNELS_AVX2_VF_H

#include <immintrin.h>

#define LANES 8
#define VECTOR_REGISTERS 16

typedef __m256 vf;

/* GCC would otherwise load a vector again for each instruction that uses it. */
#define KEEP_IN_REGISTER(x) __asm__("" : "+x"(x))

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
INLINE vf vf_scale_add(vf a, float b, vf c) { return _mm256_fmadd_ps(a, vf_splat(b), c); }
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

INLINE vf vf_as_exponent(vf x)
{
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}

INLINE vf vf_with_sign_of(vf magnitude, vf x)
{
    return _mm256_or_ps(magnitude, _mm256_and_ps(x, vf_splat(-0.0f)));
}

/* Every processor with AVX2 has this instruction, but -mavx2 doesn't allow its intrinsic. */
INLINE vf vf_from_f16(const uint16_t *from)
{
    vf wide;
    __asm__("vcvtph2ps {%1, %0|%0, %1}" : "=x"(wide) : "x"(_mm_loadu_si128((const void *)from)));
    return wide;
}

INLINE vf vf_from_s8(const int8_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from)));
}

INLINE vf vf_from_u8(const uint8_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
}

INLINE vf vf_from_u4(const uint8_t *bytes, size_t first)
{
    int32_t word;
    memcpy(&word, bytes + first / 2, sizeof word);
    __m256i places = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    __m256i codes = _mm256_srlv_epi32(_mm256_set1_epi32(word), places);
    return _mm256_cvtepi32_ps(_mm256_and_si256(codes, _mm256_set1_epi32(15)));
}

#endif

/* channels_s8.h with AVX2, which multiplies pairs of 16-bit values. */
#ifndef KERNELS_AVX2_BLOCK_S8_H
#define KERNELS_AVX2_BLOCK_S8_H

#include <immintrin.h>

#define INTEGER_LANES 8

typedef __m256i vi;

INLINE vi vi_load(const int32_t *from) { return _mm256_loadu_si256((const void *)from); }
INLINE vi vi_splat(int32_t x) { return _mm256_set1_epi32(x); }
INLINE vi vi_add(vi a, vi b) { return _mm256_add_epi32(a, b); }
INLINE vi vi_sub(vi a, vi b) { return _mm256_sub_epi32(a, b); }
INLINE vi vi_mul(vi a, vi b) { return _mm256_mullo_epi32(a, b); }
INLINE vi vi_shift_left(vi x, vi bits) { return _mm256_sllv_epi32(x, bits); }

INLINE vi vi_from_s8(const int8_t *from)
{
    return _mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from));
}

/* `multiplied`, in each lane. */
INLINE vi vi_multiplied(vi x, vi values, vi shifts)
{
    vi left = _mm256_max_epi32(shifts, vi_splat(0)), right = vi_sub(left, shifts);
    vi half = _mm256_set1_epi64x(1 << 30);
    x = vi_shift_left(x, left);
    vi even = _mm256_add_epi64(_mm256_mul_epi32(x, values), half);
    vi odd = _mm256_mul_epi32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(values, 32));
    odd = _mm256_add_epi64(odd, half);
    vi high = _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xAA);
    vi mask = vi_sub(vi_shift_left(vi_splat(1), right), vi_splat(1));
    vi rest = vi_add(_mm256_and_si256(high, mask), _mm256_srai_epi32(high, 31));
    vi rounds_up = _mm256_cmpgt_epi32(rest, _mm256_srli_epi32(mask, 1));
    return vi_sub(_mm256_srav_epi32(high, right), rounds_up);
}

/* Adds the first rounding's half to 64-bit products. A negative one gets a whole unit less, so that
 * the second rounding takes its halves away from zero by rounding up. */
INLINE vi nudged(vi products)
{
    __m256d up = _mm256_castsi256_pd(_mm256_set1_epi64x(1 << 30));
    __m256d down = _mm256_castsi256_pd(_mm256_set1_epi64x(-(1 << 30)));
    __m256d nudge = _mm256_blendv_pd(up, down, _mm256_castsi256_pd(products));
    return _mm256_add_epi64(products, _mm256_castpd_si256(nudge));
}

/* With ROUND_SMALL it leaves one bit for `store_block` to round away. */
INLINE vi scaled(vi x, vi values, vi shifts, int rounding)
{
    if (rounding == ROUND_FIXED) return vi_multiplied(x, values, shifts);
    if (rounding == ROUND_SMALL) {
        vi even = nudged(_mm256_mul_epi32(x, values));
        vi odd = nudged(_mm256_mul_epi32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(values, 32)));
        vi high = _mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA);
        return _mm256_srav_epi32(high, vi_sub(vi_splat(-2), shifts));
    }
    vi bits = vi_add(_mm256_slli_epi32(vi_add(shifts, vi_splat(125)), 23),
                     _mm256_srli_epi32(values, 7));
    __m256 real = _mm256_mul_ps(_mm256_cvtepi32_ps(x), _mm256_castsi256_ps(bits));
    /* Whatever is out of range converts to the lowest integer. */
    return _mm256_cvtps_epi32(_mm256_min_ps(real, _mm256_set1_ps(1024)));
}

struct block {
    vi of[BLOCK / INTEGER_LANES];
};

/* Adds the zero point to the results of `scaled`, and clamps them. */
INLINE void store_block(int8_t *to, struct block values, const struct range_s8 *range,
                        int32_t count, int width, int rounding)
{
    vi first = values.of[0], second = values.of[width > INTEGER_LANES], halves;
    if (rounding == ROUND_FIXED) {
        vi zero_point = vi_splat(range->zero_point);
        halves = _mm256_packs_epi32(vi_add(first, zero_point), vi_add(second, zero_point));
    } else {
        halves = _mm256_packs_epi32(first, second);
        if (rounding == ROUND_SMALL)
            halves = _mm256_mulhrs_epi16(halves, _mm256_set1_epi16(1 << 14));
        halves = _mm256_adds_epi16(halves, _mm256_set1_epi16((int16_t)range->zero_point));
    }
    __m128i bytes =
        _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    bytes = _mm_max_epi8(_mm_shuffle_epi32(bytes, 0xD8), _mm_set1_epi8((char)range->low));
    bytes = _mm_min_epi8(bytes, _mm_set1_epi8((char)range->high));
    if (count >= BLOCK) {
        _mm_storeu_si128((void *)to, bytes);
        return;
    }
    if (count >= 8) {
        _mm_storel_epi64((void *)to, bytes);
        to += 8, count -= 8, bytes = _mm_srli_si128(bytes, 8);
    }
    for (; count > 0; count--, bytes = _mm_srli_si128(bytes, 1))
        *to++ = (int8_t)_mm_cvtsi128_si32(bytes);
}

INLINE vi widened(const int8_t *from, int width)
{
    if (width == BLOCK) return _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
    return _mm256_castsi128_si256(_mm_cvtepi8_epi16(_mm_loadl_epi64((const void *)from)));
}

typedef int16_t input;

INLINE void copy_inputs(input *to, const int8_t *from, int32_t count)
{
    int32_t i = 0;
    do _mm256_storeu_si256((void *)(to + i), widened(from + i, BLOCK));
    while ((i += BLOCK) < count);
}

INLINE void fill_inputs(input *to, int32_t value, int32_t count)
{
    for (int32_t i = 0; i < count; i += BLOCK)
        _mm256_storeu_si256((void *)(to + i), _mm256_set1_epi16((int16_t)value));
}

INLINE void end_inputs(input *end) { (void)end; }

INLINE void multiply_windows(struct block sums[], const input *x, ptrdiff_t stride, int32_t depth,
                             const int8_t *weights, int32_t count, int pixels, int width)
{
    for (const input *end = x + depth; x < end; x += 2, weights += 2 * count) {
        vi w[2];
        UNROLL for (int v = 0; v < width / 8; v++)
            w[v] = widened(weights + BLOCK * v, BLOCK);
        UNROLL for (int i = 0; i < pixels; i++) {
            int32_t pair;
            memcpy(&pair, x + i * stride, sizeof pair);
            UNROLL for (int v = 0; v < width / 8; v++)
                sums[i].of[v] = vi_add(sums[i].of[v], _mm256_madd_epi16(vi_splat(pair), w[v]));
        }
    }
}

/* The products of each two neighbouring channels together, and those of the second alone. */
struct tap_sums {
    vi both, odd;
};

INLINE struct tap_sums no_taps(void) { return (struct tap_sums){vi_splat(0), vi_splat(0)}; }

INLINE void add_tap(struct tap_sums *sums, const int8_t *x, int32_t x_zero_point,
                    const int8_t *weights, int32_t weight_zero_point, int width)
{
    vi values = _mm256_sub_epi16(widened(x, width), _mm256_set1_epi16((int16_t)x_zero_point));
    vi w = _mm256_sub_epi16(widened(weights, width), _mm256_set1_epi16((int16_t)weight_zero_point));
    sums->both = vi_add(sums->both, _mm256_madd_epi16(values, w));
    sums->odd = vi_add(sums->odd, _mm256_madd_epi16(values, _mm256_and_si256(w, vi_splat(-65536))));
}

INLINE void add_tap_sums(struct block *block, const struct tap_sums *sums, int width)
{
    vi even = vi_sub(sums->both, sums->odd);
    vi low = _mm256_unpacklo_epi32(even, sums->odd), high = _mm256_unpackhi_epi32(even, sums->odd);
    block->of[0] = vi_add(block->of[0], _mm256_permute2x128_si256(low, high, 0x20));
    if (width > 8) block->of[1] = vi_add(block->of[1], _mm256_permute2x128_si256(low, high, 0x31));
}

#endif

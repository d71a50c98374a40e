/* Turning the int32 sums of a block of channels into int8 results. */
#ifndef KERNELS_CHANNELS_S8_H
#define KERNELS_CHANNELS_S8_H

#include "rescale.h"

#define BLOCK 16

/* One of each for every channel. The tuned path loads whole blocks, so at least BLOCK more values
 * follow each table, and the weights too, among the model's constants. */
struct channel_tables {
    const int32_t *bias, *multipliers;
    const int8_t *shifts;
};

struct range_s8 {
    int32_t zero_point, low, high;
};

#if KERNELS_AVX2
#include <immintrin.h>

/* Eight of `struct multiplier`, laid out for `lanes_multiplied`. */
struct lanes_multiplier {
    __m256i even, odd, left, right, mask;
};

INLINE struct lanes_multiplier lanes_multiplier(__m256i values, __m256i shifts)
{
    __m256i zero = _mm256_setzero_si256(), one = _mm256_set1_epi32(1);
    __m256i left = _mm256_max_epi32(shifts, zero), right = _mm256_sub_epi32(left, shifts);
    __m256i mask = _mm256_sub_epi32(_mm256_sllv_epi32(one, right), one);
    return (struct lanes_multiplier){values, _mm256_srli_epi64(values, 32), left, right, mask};
}

INLINE struct lanes_multiplier channel_multiplier(const struct channel_tables *t, int32_t channel)
{
    __m128i shifts = _mm_loadl_epi64((const void *)(t->shifts + channel));
    return lanes_multiplier(_mm256_loadu_si256((const void *)(t->multipliers + channel)),
                            _mm256_cvtepi8_epi32(shifts));
}

/* `multiplied`, in each lane. */
INLINE __m256i lanes_multiplied(__m256i x, const struct lanes_multiplier *by)
{
    __m256i half = _mm256_set1_epi64x(1 << 30);
    x = _mm256_sllv_epi32(x, by->left);
    __m256i even = _mm256_add_epi64(_mm256_mul_epi32(x, by->even), half);
    __m256i odd = _mm256_add_epi64(_mm256_mul_epi32(_mm256_srli_epi64(x, 32), by->odd), half);
    __m256i high =
        _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xAA);
    __m256i rest = _mm256_add_epi32(_mm256_and_si256(high, by->mask), _mm256_srai_epi32(high, 31));
    __m256i rounds_up = _mm256_cmpgt_epi32(rest, _mm256_srli_epi32(by->mask, 1));
    return _mm256_sub_epi32(_mm256_srav_epi32(high, by->right), rounds_up);
}

INLINE __m256i load_widened(const int8_t *from)
{
    return _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
}

/* Adds the zero point to a block of scaled sums, and clamps them. */
INLINE __m128i narrowed(__m256i first, __m256i second, const struct range_s8 *range)
{
    __m256i zero_point = _mm256_set1_epi32(range->zero_point);
    __m256i halves = _mm256_packs_epi32(_mm256_add_epi32(first, zero_point),
                                        _mm256_add_epi32(second, zero_point));
    __m128i bytes =
        _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    bytes = _mm_max_epi8(_mm_shuffle_epi32(bytes, 0xD8), _mm_set1_epi8((char)range->low));
    return _mm_min_epi8(bytes, _mm_set1_epi8((char)range->high));
}

INLINE void store_block(int8_t *to, __m128i bytes, int32_t count)
{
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

#endif

/* Sums are unsigned so that they wrap. */
INLINE int8_t channel_result(const struct channel_tables *t, const struct range_s8 *range,
                             int32_t channel, uint32_t sum)
{
    struct multiplier by = {t->multipliers[channel], t->shifts[channel]};
    uint32_t scaled = (uint32_t)multiplied((int32_t)(sum + (uint32_t)t->bias[channel]), by);
    return (int8_t)clamp_i32((int32_t)(scaled + (uint32_t)range->zero_point), range->low,
                             range->high);
}

#endif

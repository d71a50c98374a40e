#include "depthwise_s8.h"

#include "patch.h"

INLINE uint32_t channel_sum(const struct kernel_depthwise_s8 *p, void *const tensors[],
                            const struct patch *patch, int32_t channel)
{
    const int8_t *x = tensors[0], *weights = tensors[1];
    uint32_t sum = 0;
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + (ptrdiff_t)row * p->rows.dilation * p->x.row + channel;
        ptrdiff_t w = (patch->tap + row * p->columns.size) * p->channels + channel;
        for (int32_t column = 0; column < patch->columns; column++) {
            sum += (uint32_t)((x[from] - p->x_zero_point) * weights[w]);
            from += (ptrdiff_t)p->columns.dilation * p->x.column, w += p->channels;
        }
    }
    return sum;
}

#if KERNELS_AVX2

INLINE __m256i load_channels(const int8_t *from, int32_t width)
{
    if (width == BLOCK) return load_widened(from);
    return _mm256_castsi128_si256(_mm_cvtepi8_epi16(_mm_loadl_epi64((const void *)from)));
}

/* `width` is BLOCK or half of it. Each product fits 16 bits. */
INLINE void compute_block(const struct kernel_depthwise_s8 *p, void *const tensors[],
                          const struct patch *patch, int32_t channel, int32_t width, int8_t *y)
{
    const struct channel_tables tables = {tensors[3], tensors[4], tensors[5]};
    const int8_t *x = tensors[0], *weights = tensors[1];
    __m256i zero_point = _mm256_set1_epi16((int16_t)p->x_zero_point), ones = _mm256_set1_epi16(1);
    __m256i both = _mm256_setzero_si256(), odd = both;
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + (ptrdiff_t)row * p->rows.dilation * p->x.row + channel;
        ptrdiff_t w = (patch->tap + row * p->columns.size) * p->channels + channel;
        for (int32_t column = 0; column < patch->columns; column++) {
            __m256i centred = _mm256_sub_epi16(load_channels(x + from, width), zero_point);
            __m256i products = _mm256_mullo_epi16(centred, load_channels(weights + w, width));
            both = _mm256_add_epi32(both, _mm256_madd_epi16(products, ones));
            odd = _mm256_add_epi32(odd, _mm256_srai_epi32(products, 16));
            from += (ptrdiff_t)p->columns.dilation * p->x.column, w += p->channels;
        }
    }
    __m256i even = _mm256_sub_epi32(both, odd);
    __m256i low = _mm256_unpacklo_epi32(even, odd), high = _mm256_unpackhi_epi32(even, odd);
    __m256i sums[2] = {_mm256_permute2x128_si256(low, high, 0x20),
                       _mm256_permute2x128_si256(low, high, 0x31)};
    UNROLL for (int h = 0; h < width / 8; h++) {
        struct lanes_multiplier by = channel_multiplier(&tables, channel + 8 * h);
        __m256i bias = _mm256_loadu_si256((const void *)(tables.bias + channel + 8 * h));
        sums[h] = lanes_multiplied(_mm256_add_epi32(sums[h], bias), &by);
    }
    store_block(y + channel, narrowed(sums[0], sums[width / 8 - 1], &p->range), width);
}

#endif

int kernel_depthwise_s8(const struct kernel_depthwise_s8 *restrict p, void *const tensors[restrict])
{
    const struct channel_tables tables = {tensors[3], tensors[4], tensors[5]};
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        int8_t *y = (int8_t *)tensors[2] + image_offset(&p->y, &at);
        int32_t channel = 0;
#if KERNELS_AVX2
        for (; channel + BLOCK <= p->channels; channel += BLOCK)
            compute_block(p, tensors, &patch, channel, BLOCK, y);
        for (; channel + BLOCK / 2 <= p->channels; channel += BLOCK / 2)
            compute_block(p, tensors, &patch, channel, BLOCK / 2, y);
#endif
        for (; channel < p->channels; channel++) {
            uint32_t sum = channel_sum(p, tensors, &patch, channel);
            y[channel] = channel_result(&tables, &p->range, channel, sum);
        }
    }
    return 0;
}

#include "depthwise_s8.h"

#include "patch.h"

#define FEW 4

/* `width` is FEW or 1. A few channels at once share the work of walking over the window. */
INLINE void compute_few(const struct kernel_depthwise_s8 *p, void *const tensors[],
                        const struct patch *patch, int32_t channel, int width, int8_t *y)
{
    const struct channel_tables tables = {tensors[3], tensors[4], tensors[5]};
    const int8_t *x = tensors[0], *weights = tensors[1];
    uint32_t sums[FEW] = {0};
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + (ptrdiff_t)row * p->rows.dilation * p->x.row + channel;
        ptrdiff_t w = (patch->tap + row * p->columns.size) * p->channels + channel;
        for (int32_t column = 0; column < patch->columns; column++) {
            UNROLL for (int i = 0; i < width; i++)
                sums[i] += (uint32_t)((x[from + i] - p->x_zero_point) * weights[w + i]);
            from += (ptrdiff_t)p->columns.dilation * p->x.column, w += p->channels;
        }
    }
    UNROLL for (int i = 0; i < width; i++)
        y[channel + i] = channel_result(&tables, &p->range, channel + i, sums[i]);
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

INLINE void compute_pixel(const struct kernel_depthwise_s8 *p, void *const tensors[],
                          struct patch patch, int8_t *y)
{
    int32_t channel = 0;
#if KERNELS_AVX2
    for (; channel + BLOCK <= p->channels; channel += BLOCK)
        compute_block(p, tensors, &patch, channel, BLOCK, y);
    if (channel + BLOCK / 2 <= p->channels) {
        compute_block(p, tensors, &patch, channel, BLOCK / 2, y);
        channel += BLOCK / 2;
    }
#else
    for (; channel + FEW <= p->channels; channel += FEW)
        compute_few(p, tensors, &patch, channel, FEW, y);
#endif
    for (; channel < p->channels; channel++) compute_few(p, tensors, &patch, channel, 1, y);
}

/* The commonest case has loops of a known length: a run of pixels whose 3 x 3 windows are whole. */
OWN_FRAME void compute_run(const struct kernel_depthwise_s8 *restrict p,
                           void *const tensors[restrict], ptrdiff_t x, int8_t *y, int32_t pixels)
{
    ptrdiff_t step = (ptrdiff_t)p->columns.stride * p->x.column;
    for (ptrdiff_t i = 0; i < pixels; i++)
        compute_pixel(p, tensors, (struct patch){3, 3, x + i * step, 0}, y + i * p->y.column);
}

int kernel_depthwise_s8(const struct kernel_depthwise_s8 *restrict p, void *const tensors[restrict])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        int8_t *y = (int8_t *)tensors[2] + image_offset(&p->y, &at);
        if (patch.rows == 3 && patch.columns == 3 && p->rows.size * p->columns.size == 9) {
            int32_t pixels = whole_windows(&p->columns, at.column);
            compute_run(p, tensors, patch.x, y, pixels);
            at.column += pixels - 1;
        } else {
            compute_pixel(p, tensors, patch, y);
        }
    }
    return 0;
}

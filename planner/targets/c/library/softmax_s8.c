#include "softmax_s8.h"

#include "rescale.h"

#define SUM_BITS 12 /* the integer bits of a row's sum */

/* 1 / (1 + x) for 0 <= x < 1: three steps of Newton's method from 48/17 - 32/17 * (1 + x) / 2. */
static int32_t one_over_one_plus(int32_t x)
{
    int32_t half = (int32_t)(((int64_t)x + INT32_MAX + 1) >> 1);
    int32_t estimate = 1515870810 + high_product(half, -1010580540);
    for (int step = 0; step < 3; step++) {
        int32_t error = (1 << 29) - high_product(half, estimate);
        estimate += saturating_shift(high_product(estimate, error), 2);
    }
    return saturating_shift(estimate, 1);
}

static void softmax_row(const struct kernel_softmax_s8 *p, const int8_t *x, void *y, ptrdiff_t to,
                        const int32_t *exponentials)
{
    ptrdiff_t step = p->x[WALK_LAST], count = p->shape[WALK_LAST];
    int32_t result_bits = p->y_element == ELEMENT_INT8 ? 8 : 16, peak = INT8_MIN, bits = 0;
    uint64_t sum = 0;
    for (ptrdiff_t i = 0; i < count; i++) peak = max_i32(peak, x[i * step]);
    for (ptrdiff_t i = 0; i < count; i++)
        sum += (uint64_t)rounding_shift(exponentials[peak - x[i * step]], SUM_BITS);
    while (sum >> bits) bits++;

    uint64_t normalised = bits <= 32 ? sum << (32 - bits) : sum >> (bits - 32);
    int32_t factor = one_over_one_plus((int32_t)(normalised & INT32_MAX));
    int32_t shift = bits + SUM_BITS - 1 - result_bits, low = -(1 << (result_bits - 1));
    for (ptrdiff_t i = 0; i < count; i++) {
        int32_t share = high_product(exponentials[peak - x[i * step]], factor);
        int32_t value = shift > 31 ? 0 : rounding_shift(share, shift);
        store_integer(y, to + i * p->y[WALK_LAST], p->y_element, min_i32(value + low, -low - 1));
    }
}

int kernel_softmax_s8(const struct kernel_softmax_s8 *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        softmax_row(p, (const int8_t *)tensors[0] + walk_offset(&at, p->x), tensors[1],
                    walk_offset(&at, p->y), tensors[2]);
    } while (walk_next(&at, p->shape));
    return 0;
}

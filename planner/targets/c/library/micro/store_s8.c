#include "store_s8.h"

#include "rescale.h"
#include "results.h"

/* Three pixels at a time share each channel's multiplier. */
STORE_FUNCTION(quick_three, 3, QUICK)
STORE_FUNCTION(quick_one, 1, QUICK)
STORE_FUNCTION(rectified_three, 3, RECTIFIED)
STORE_FUNCTION(rectified_one, 1, RECTIFIED)
#if SCALES_FLOATS
STORE_FUNCTION(float_three, 3, FLOAT)
STORE_FUNCTION(float_one, 1, FLOAT)
#endif

OWN_FRAME void store_general(const struct block *b)
{
    const struct results_s8 r = *b->results;
    for (int32_t channel = 0; channel < b->width; channel++) {
        struct multiplier by = {b->multipliers[channel], b->shifts[channel]};
        if (r.rounding == ROUNDING_FLOAT && by.value)
            by.value = (by.value & 0x7FFFFF) << 7 | 1 << 30;
        for (int32_t i = 0; i < b->pixels; i++) {
            int32_t sum = b->sums[i * b->pitch + channel];
            sum = r.rounding == ROUNDING_FLOAT ? multiplied_as_float(sum, by) : multiplied(sum, by);
            sum = (int32_t)((uint32_t)sum + (uint32_t)r.zero_point);
            b->y[i * b->y_step + channel] = (int8_t)clamp_i32(sum, r.low, r.high);
        }
    }
}

#if ONLY_SATURATES
OWN_FRAME void clamp_stored(const struct block *b)
{
    for (int32_t i = 0; i < b->pixels; i++)
        clamp_row(b->y + i * b->y_step, b->width, b->results->low, b->results->high);
}
#endif

typedef void store(const struct block *b, const int32_t *sums, int8_t *y);

OWN_FRAME void store_many(const struct block *b, store *three, store *one)
{
    const int32_t *sums = b->sums;
    int8_t *y = b->y;
    for (int32_t left = b->pixels, count;; sums += count * b->pitch, y += count * b->y_step) {
        count = left >= 3 ? 3 : 1;
        (count == 3 ? three : one)(b, sums, y);
        if ((left -= count) == 0) return;
    }
}

HOT void store_all(const struct block *b, store *three, store *one)
{
    if (b->pixels == 3) three(b, b->sums, b->y);
    else if (b->pixels == 1) one(b, b->sums, b->y);
    else store_many(b, three, one);
}

void kernel_store_s8(const struct block *block)
{
    const struct results_s8 *r = block->results;
    if (r->rounding == ROUNDING_RECTIFIED) store_all(block, rectified_three, rectified_one);
    else if (r->rounding == ROUNDING_QUICK) store_all(block, quick_three, quick_one);
#if SCALES_FLOATS
    else if (r->rounding == ROUNDING_FLOAT) store_all(block, float_three, float_one);
#endif
    else store_general(block);
#if ONLY_SATURATES
    if (r->high - r->low != 255) clamp_stored(block);
#endif
}

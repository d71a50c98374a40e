#include "softmax_s16.h"

static int32_t interpolate(const int16_t *table, int32_t x)
{
    int32_t position = clamp_i32(x, INT16_MIN, INT16_MAX) - INT16_MIN, index = position >> 7;
    return table[index] + (((table[index + 1] - table[index]) * (position & 127) + 64) >> 7);
}

static void softmax_row(const struct kernel_softmax_s16 *p, const int16_t *x, int16_t *y,
                        const int16_t *exponentials, const int16_t *reciprocals)
{
    ptrdiff_t x_step = p->x[WALK_LAST], y_step = p->y[WALK_LAST], count = p->shape[WALK_LAST];
    int32_t peak = INT16_MIN, bits = 1;
    int64_t sum = 0;
    for (ptrdiff_t i = 0; i < count; i++) peak = max_i32(peak, x[i * x_step]);
    for (ptrdiff_t i = 0; i < count; i++) {
        int32_t scaled = min_i32(multiplied(x[i * x_step] - peak, p->multiplier), 0);
        y[i * y_step] = (int16_t)interpolate(exponentials, scaled + INT16_MAX);
        sum += y[i * y_step];
    }
    while (sum >> bits) bits++;

    int64_t normalised = bits <= 31 ? sum << (31 - bits) : sum >> (bits - 31);
    int64_t factor =
        interpolate(reciprocals, (int32_t)((normalised + (1 << 13)) >> 14) - (3 << 15));
    for (ptrdiff_t i = 0; i < count; i++) {
        int64_t share = (y[i * y_step] * factor + (((int64_t)1 << bits) >> 2)) >> (bits - 1);
        y[i * y_step] = (int16_t)clamp_i32((int32_t)share, 0, INT16_MAX);
    }
}

int kernel_softmax_s16(const struct kernel_softmax_s16 *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        softmax_row(p, (const int16_t *)tensors[0] + walk_offset(&at, p->x),
                    (int16_t *)tensors[1] + walk_offset(&at, p->y), tensors[2], tensors[3]);
    } while (walk_next(&at, p->shape));
    return 0;
}

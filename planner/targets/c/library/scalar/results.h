/* Scales one value at a time, for scaling.h. */
#ifndef KERNELS_SCALAR_RESULTS_H
#define KERNELS_SCALAR_RESULTS_H

#include "scaling.h"

#define ONLY_SATURATES HAS_THUMB2 /* which is one instruction there */
#if HAS_DSP && defined(__ARM_FP)
#define SCALES_FLOATS 1
#else
#define SCALES_FLOATS 0
#endif

/* high_product(x, value) + extra, given 2 * value. */
HOT int32_t doubled_product(int32_t x, int32_t doubled, int32_t extra)
{
#if HAS_DSP
    int32_t high;
    __asm__("smmlar %0, %1, %2, %3"
            : "=r"(high)
            : "r"(x), "r"(doubled), "r"((uint32_t)x + (uint32_t)extra));
    return high;
#elif HAS_THUMB1
    /* An M0 has no long multiply, and the library's takes all 64 bits of each operand. */
    uint32_t low = (uint32_t)x & 0xFFFF, small = (uint32_t)doubled & 0xFFFF;
    uint32_t large = (uint32_t)doubled >> 16;
    uint32_t middle = low * large + (low * small >> 16) + 0x8000;
    int32_t other = (x >> 16) * (int32_t)small + (int32_t)(middle & 0xFFFF);
    return (int32_t)((uint32_t)(x >> 16) * large + (middle >> 16) +
                     (uint32_t)((other >> 16) + extra));
#else
    uint64_t product = (uint64_t)((int64_t)x * doubled);
    uint32_t high = (uint32_t)(product >> 32) + ((uint32_t)product >> 31);
    return (int32_t)(high + (uint32_t)x + (uint32_t)extra);
#endif
}

/* Twice `multiplied`, or one less: adding one and halving finishes the rounding. */
HOT int32_t twice_scaled(int32_t x, struct scale by, int rounding)
{
    return doubled_product(x, by.value, rounding == ROUNDING_QUICK ? x >> 31 : 0) >> by.shift;
}

/* x / 2, within the range. */
HOT int8_t halved(int32_t x, int32_t low, int32_t high)
{
#if ONLY_SATURATES
    __asm__("ssat %0, #8, %0, asr #1" : "+r"(x));
    return (void)low, (void)high, (int8_t)x;
#else
    x >>= 1;
    return (int8_t)(x < low ? low : x > high ? high : x);
#endif
}

HOT int8_t result(int32_t sum, struct scale by, const struct results_s8 *r, int rounding)
{
#if SCALES_FLOATS
    if (rounding == ROUNDING_FLOAT) {
        float real;
        COPY_BYTES(&real, &by.value, sizeof real);
        real *= (float)sum;
        __asm__("vcvtr.s32.f32 %1, %1\n vmov %0, %1\n qadd %0, %0, %2\n ssat %0, #8, %0"
                : "=&r"(sum), "+t"(real)
                : "r"(r->zero_point));
        return (int8_t)sum;
    }
#endif
    return halved(twice_scaled(sum, by, rounding) + (2 * r->zero_point + 1), r->low, r->high);
}

/* `pixels` and `rounding` are constants in each copy of this. */
HOT void store_pixels(const struct block *b, const int32_t *sums, int8_t *y, int pixels,
                      int rounding)
{
    const struct results_s8 r = *b->results;
    const int32_t *multipliers = b->multipliers, *end = multipliers + b->width;
    const uint8_t *shifts = (const uint8_t *)b->shifts;
    const ptrdiff_t pitch = b->pitch, y_step = b->y_step;
    do {
        struct scale by = {*multipliers++, *shifts++};
        UNROLLED for (int i = pixels - 1; i > 0; i--) y[i * y_step] =
            result(sums[i * pitch], by, &r, rounding);
        *y++ = result(*sums++, by, &r, rounding);
    } while (multipliers != end);
}

#define STORE_FUNCTION(name, pixels, ROUNDING)                                                     \
    OWN_FRAME void name(const struct block *b, const int32_t *sums, int8_t *y)                     \
    {                                                                                              \
        store_pixels(b, sums, y, pixels, ROUNDING_##ROUNDING);                                     \
    }

HOT void clamp_row(int8_t *y, int32_t count, int32_t low, int32_t high)
{
    for (int8_t *end = y + count; y != end; y++)
        *y = (int8_t)(*y < low ? low : *y > high ? high : *y);
}

#ifdef WITH_PAIRS
HOT void combine_row(const struct pair *pair, int multiplies)
{
    const struct arithmetic by = pair->by;
    const int32_t low = pair->low, high = pair->high, b_unit = 1 << by.b_shift;
    const int8_t *a = pair->a, *b = pair->b;
    int8_t *y = pair->y, *end = y + pair->count;
    do {
        int32_t first = *a++ - by.a_zero_point, value = *b++ - by.b_zero_point;
        if (multiplies) {
            value *= first;
        } else {
            value = (twice_scaled(value * b_unit, by.b_scale, ROUNDING_QUICK) + 1) >> 1;
            value = first * by.a_factor + value * by.b_sign;
        }
        value = twice_scaled(value, by.scale, ROUNDING_QUICK) + (2 * by.zero_point + 1);
        *y++ = halved(value, low, high);
    } while (y != end);
}

OWN_FRAME void add_row(const struct pair *pair) { combine_row(pair, 0); }
OWN_FRAME void multiply_row(const struct pair *pair) { combine_row(pair, 1); }
#endif

#endif

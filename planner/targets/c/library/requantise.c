#include "requantise.h"

/* Values past the range saturate, and NaN becomes the lowest. */
static int64_t quantised(const struct kernel_requantise *p, float real)
{
    float steps = roundf(real / p->scale);
    if (!(fabsf(steps) < 0x1p31f)) return steps > 0 ? p->rescale.high : p->rescale.low;
    int64_t value = (int64_t)(int32_t)steps + p->rescale.zero_point;
    return value < p->rescale.low    ? p->rescale.low
           : value > p->rescale.high ? p->rescale.high
                                     : value;
}

static void convert(const struct kernel_requantise *p, const void *x, ptrdiff_t from, void *y,
                    ptrdiff_t to)
{
    if (p->x_element == ELEMENT_FLOAT32) {
        store_integer(y, to, p->y_element, quantised(p, ((const float *)x)[from]));
        return;
    }
    int64_t centred = load_integer(x, from, p->x_element) - p->x_zero_point;
    if (p->y_element != ELEMENT_FLOAT32)
        store_integer(y, to, p->y_element, rescaled(&p->rescale, centred));
    else if (p->x_element == ELEMENT_INT32)
        store_float(y, to, (float)((double)centred * (double)p->scale));
    else store_float(y, to, (float)(int32_t)centred * p->scale);
}

/* What a model's input goes through. Adding just under a half and truncating rounds as roundf. */
OWN_FRAME void quantise_row(const struct kernel_requantise *p, const float *x, int8_t *y)
{
    const ptrdiff_t x_step = p->x[WALK_LAST], y_step = p->y[WALK_LAST];
    const int32_t zero_point = p->rescale.zero_point, low = p->rescale.low, high = p->rescale.high;
    const float scale = p->scale, half = 0x1.fffffep-2f;
    for (ptrdiff_t i = 0, count = p->shape[WALK_LAST]; i < count; i++) {
        float steps = x[i * x_step] / scale;
        int32_t value = fabsf(steps) < 0x1p16f
                            ? (int32_t)(steps + copysignf(half, steps)) + zero_point
                            : (int32_t)quantised(p, x[i * x_step]);
        y[i * y_step] = (int8_t)clamp_i32(value, low, high);
    }
}

int kernel_requantise(const struct kernel_requantise *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t x = walk_offset(&at, p->x), y = walk_offset(&at, p->y);
        if (p->x_element == ELEMENT_FLOAT32 && p->y_element == ELEMENT_INT8) {
            quantise_row(p, (const float *)tensors[0] + x, (int8_t *)tensors[1] + y);
            continue;
        }
        for (ptrdiff_t i = 0; i < p->shape[WALK_LAST]; i++)
            convert(p, tensors[0], x + i * p->x[WALK_LAST], tensors[1], y + i * p->y[WALK_LAST]);
    } while (walk_next(&at, p->shape));
    return 0;
}

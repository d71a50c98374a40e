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

int kernel_requantise(const struct kernel_requantise *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t x = walk_offset(&at, p->x), y = walk_offset(&at, p->y);
        for (ptrdiff_t i = 0; i < p->shape[WALK_LAST]; i++)
            convert(p, tensors[0], x + i * p->x[WALK_LAST], tensors[1], y + i * p->y[WALK_LAST]);
    } while (walk_next(&at, p->shape));
    return 0;
}

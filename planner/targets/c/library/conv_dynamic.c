#include "conv_dynamic.h"

#define RUN 32

/* Flipping the top bit of an int8 gives a uint8 that is 128 larger, so one loop serves both. */
struct bytes {
    const uint8_t *first;
    ptrdiff_t step;
    uint8_t flip;
    int16_t zero;
};

INLINE int16_t centred(const struct bytes *of, ptrdiff_t offset)
{
    return (int16_t)((uint8_t)(of->first[offset] ^ of->flip) - of->zero);
}

static uint32_t dot(struct bytes x, struct bytes w, ptrdiff_t count)
{
    uint32_t sum = 0;
    ptrdiff_t done = 0;
    /* A fixed count and 16-bit factors let compilers use their vectors' dot products. */
    for (; x.step == 1 && w.step == 1 && done + RUN <= count; done += RUN) {
        int32_t part = 0;
        for (int i = 0; i < RUN; i++) part += centred(&x, done + i) * centred(&w, done + i);
        sum += (uint32_t)part;
    }
    for (; done < count; done++)
        sum += (uint32_t)(centred(&x, done * x.step) * centred(&w, done * w.step));
    return sum;
}

/* One element of the result. */
struct element_at {
    const struct kernel_conv_dynamic *p;
    void *const *tensors;
    struct pixel pixel;
    ptrdiff_t filter;
};

static ptrdiff_t offset_in(const struct image_strides *strides, const struct element_at *at)
{
    return image_offset(strides, &at->pixel) + at->filter * strides->channel;
}

static float parameter(const struct element_at *at, int which)
{
    return ((const float *)at->tensors[3 + which])[offset_in(&at->p->parameters[which], at)];
}

static struct bytes bytes_of(const struct element_at *at, int which, int32_t is_signed)
{
    uint8_t flip = is_signed ? 128 : 0;
    float zero = parameter(at, which);
    ptrdiff_t step = (which == X_ZERO ? &at->p->x : &at->p->weights)->channel;
    return (struct bytes){NULL, step, flip, (int16_t)(nearest_stored(zero, flip, 0, 255))};
}

static uint32_t window_sum(const struct element_at *at, ptrdiff_t group)
{
    const struct kernel_conv_dynamic *p = at->p;
    struct taps down = window_taps(&p->rows, at->pixel.row);
    struct taps across = window_taps(&p->columns, at->pixel.column);
    struct bytes x = bytes_of(at, X_ZERO, p->is_x_signed);
    struct bytes w = bytes_of(at, WEIGHT_ZERO, p->is_weight_signed);
    ptrdiff_t image = (ptrdiff_t)at->pixel.image * p->x.batch + group * p->channels * p->x.channel;
    ptrdiff_t filter = (ptrdiff_t)at->pixel.image * p->weight_batch + at->filter * p->weights.batch;
    uint32_t sum = 0;
    for (int32_t row = down.first; p->channels > 0 && row < down.stop; row++)
        for (int32_t column = across.first; column < across.stop; column++) {
            ptrdiff_t under = pixel_offset(&p->x, down.origin + row * p->rows.dilation,
                                           across.origin + column * p->columns.dilation);
            x.first = (const uint8_t *)at->tensors[0] + image + under;
            ptrdiff_t tap = pixel_offset(&p->weights, row, column);
            w.first = (const uint8_t *)at->tensors[1] + filter + tap;
            sum += dot(x, w, p->channels);
        }
    return sum;
}

static void store(const struct element_at *at, uint32_t sum)
{
    const struct kernel_conv_dynamic *p = at->p;
    int32_t value = (int32_t)sum;
    if (p->y_element != ELEMENT_INT32) {
        const int32_t *bias = at->tensors[3 + BIAS];
        float low = p->y_element == ELEMENT_INT8 ? -128.0f : 0.0f;
        value = (int32_t)(sum + (uint32_t)bias[offset_in(&p->parameters[BIAS], at)]);
        float steps = (float)value * parameter(at, SCALE);
        value = nearest_stored(steps, parameter(at, Y_ZERO), low, low + 255);
    }
    store_integer(at->tensors[2], offset_in(&p->y, at), p->y_element, value);
}

int kernel_conv_dynamic(const struct kernel_conv_dynamic *p, void *const tensors[])
{
    struct element_at at = {p, tensors, {0, 0, 0}, 0};
    for (; at.pixel.image < p->images; pixel_next(&at.pixel, p->rows.outputs, p->columns.outputs)) {
        at.filter = 0;
        for (int32_t group = 0; group < p->groups; group++)
            for (int32_t i = 0; i < p->filters; i++, at.filter++)
                store(&at, window_sum(&at, group));
    }
    return 0;
}

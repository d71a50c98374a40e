#include "conv_dynamic.h"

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

/* A fixed count and 16-bit factors let compilers use their vectors' dot products. */
INLINE uint32_t dense_dot(const struct bytes *x, const struct bytes *w, ptrdiff_t first, int count)
{
    int32_t sum = 0;
    for (int i = 0; i < count; i++) sum += centred(x, first + i) * centred(w, first + i);
    return (uint32_t)sum;
}

INLINE uint32_t dot(struct bytes x, struct bytes w, ptrdiff_t count)
{
    uint32_t sum = 0;
    ptrdiff_t done = 0;
    if (x.step == 1 && w.step == 1) {
        for (; done + 128 <= count; done += 128) sum += dense_dot(&x, &w, done, 128);
        for (; done + 16 <= count; done += 16) sum += dense_dot(&x, &w, done, 16);
    }
    for (; done < count; done++)
        sum += (uint32_t)(centred(&x, done * x.step) * centred(&w, done * w.step));
    return sum;
}

/* What the results of one pixel share. The offsets are those of its first filter. */
struct pixel_work {
    const struct kernel_conv_dynamic *p;
    void *const *tensors;
    struct taps down, across;
    ptrdiff_t x, weights, y, parameters[PARAMETERS];
};

INLINE ptrdiff_t parameter_at(const struct pixel_work *work, int which, ptrdiff_t filter)
{
    return work->parameters[which] + filter * work->p->parameters[which].channel;
}

INLINE float parameter(const struct pixel_work *work, int which, ptrdiff_t filter)
{
    return ((const float *)work->tensors[3 + which])[parameter_at(work, which, filter)];
}

INLINE struct bytes bytes_of(float zero, int32_t is_signed, ptrdiff_t step)
{
    uint8_t flip = is_signed ? 128 : 0;
    float moved = zero + (float)flip;
    return (struct bytes){NULL, step, flip, (int16_t)(moved > 255 ? 255 : moved > 0 ? moved : 0)};
}

INLINE uint32_t window_sum(const struct pixel_work *work, struct bytes x, ptrdiff_t filter)
{
    const struct kernel_conv_dynamic *p = work->p;
    const uint8_t *image = work->tensors[0], *weights = work->tensors[1];
    struct bytes w =
        bytes_of(parameter(work, WEIGHT_ZERO, filter), p->is_weight_signed, p->weights.channel);
    uint32_t sum = 0;
    for (int32_t row = work->down.first; p->channels > 0 && row < work->down.stop; row++)
        for (int32_t column = work->across.first; column < work->across.stop; column++) {
            ptrdiff_t under = pixel_offset(&p->x, work->down.origin + row * p->rows.dilation,
                                           work->across.origin + column * p->columns.dilation);
            ptrdiff_t tap = filter * p->weights.batch + pixel_offset(&p->weights, row, column);
            x.first = image + (work->x + under), w.first = weights + (work->weights + tap);
            sum += dot(x, w, p->channels);
        }
    return sum;
}

INLINE void store(const struct pixel_work *work, ptrdiff_t filter, uint32_t sum)
{
    const struct kernel_conv_dynamic *p = work->p;
    int32_t value = (int32_t)sum;
    if (p->y_element != ELEMENT_INT32) {
        const int32_t *bias = work->tensors[3 + BIAS];
        float low = p->y_element == ELEMENT_INT8 ? -128.0f : 0.0f;
        value = (int32_t)(sum + (uint32_t)bias[parameter_at(work, BIAS, filter)]);
        float steps = (float)value * parameter(work, SCALE, filter);
        value = nearest_stored(steps, parameter(work, Y_ZERO, filter), low, low + 255);
    }
    store_integer(work->tensors[2], work->y + filter * p->y.channel, p->y_element, value);
}

static void compute_pixel(const struct kernel_conv_dynamic *p, void *const tensors[],
                          const struct pixel *at)
{
    struct pixel_work work = {.p = p, .tensors = tensors};
    work.down = window_taps(&p->rows, at->row), work.across = window_taps(&p->columns, at->column);
    work.x = (ptrdiff_t)at->image * p->x.batch, work.y = image_offset(&p->y, at);
    work.weights = (ptrdiff_t)at->image * p->weight_batch;
    for (int i = 0; i < PARAMETERS; i++) work.parameters[i] = image_offset(&p->parameters[i], at);
    struct bytes x = bytes_of(parameter(&work, X_ZERO, 0), p->is_x_signed, p->x.channel);
    for (ptrdiff_t group = 0, filter = 0; group < p->groups; group++) {
        for (int32_t i = 0; i < p->filters; i++, filter++)
            store(&work, filter, window_sum(&work, x, filter));
        work.x += (ptrdiff_t)p->channels * p->x.channel;
    }
}

int kernel_conv_dynamic(const struct kernel_conv_dynamic *p, void *const tensors[])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs))
        compute_pixel(p, tensors, &at);
    return 0;
}

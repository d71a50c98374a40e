#include "sweep_f32.h"

#include "codes.h"

/* So many rows of weights are read side by side. They are `spread` apart, each in a part of its own:
 * memory gives several such streams faster than one. */
#define INPUTS 4

INLINE void add_lanes(const struct kernel_sweep_f32 *p, const float *scale, const code *zeros,
                      const float x[INPUTS], const code *weights, ptrdiff_t step, float *y,
                      int32_t filter, int32_t count, int inputs)
{
    vf sum = vf_splat(0.0f), zero = channel_zeros(zeros, p->zero, filter, count);
    UNROLL for (int i = 0; i < inputs; i++) {
        vf w = centred(load_codes(weights + i * step, (size_t)filter, count), zero);
        sum = vf_scale_add(w, x[i], sum);
    }
    if (scale) sum = vf_mul(sum, vf_load(scale + filter, count));
    vf_store(y + filter, 1, vf_add(sum, vf_load(y + filter, count)), count);
}

INLINE void add_inputs(const struct kernel_sweep_f32 *restrict p, void *const tensors[],
                       const float *from, const code *weights, float *y, int inputs)
{
    const float *scale = tensors[3];
    const code *zeros = tensors[6];
    ptrdiff_t spread = p->product.depth / INPUTS, step = spread * p->product.weight_step;
    float x[INPUTS];
    UNROLL for (int i = 0; i < inputs; i++)
        x[i] = from[i * spread * p->product.x.channel];
    int32_t filter = 0, filters = p->product.filters;
    for (; filter + LANES <= filters; filter += LANES)
        add_lanes(p, scale, zeros, x, weights, step, y, filter, LANES, inputs);
    if (filter < filters)
        add_lanes(p, scale, zeros, x, weights, step, y, filter, filters - filter, inputs);
}

static void start(const struct matrices *m, void *const tensors[], const struct pixel *at)
{
    const float *bias = tensors[4], *addend = tensors[5];
    float *y = (float *)tensors[2] + image_offset(&m->y, at);
    for (int32_t filter = 0; filter < m->filters; filter += LANES) {
        int32_t count = m->filters - filter;
        ptrdiff_t from = image_offset(&m->addend, at) + (ptrdiff_t)filter * m->addend.channel;
        vf value = bias ? vf_load(bias + filter, count) : vf_splat(0.0f);
        if (addend) value = vf_add(value, vf_load_strided(addend + from, m->addend.channel, count));
        vf_store(y + filter, 1, value, count);
    }
}

static void clamp(const struct matrices *m, float *y)
{
    for (int32_t left = m->filters; left > 0; left -= LANES) {
        float *at = y + (m->filters - left);
        vf_store(at, 1, vf_clamp(vf_load(at, left), m->low, m->high), left);
    }
}

int kernel_sweep_f32(const struct kernel_sweep_f32 *p, void *const tensors[])
{
    const struct matrices *m = &p->product;
    for (int32_t image = 0; image < m->images; image++) {
        const struct pixel first = {image, 0, 0};
        const code *matrix = (const code *)tensors[1] + (ptrdiff_t)image * m->weight_batch;
        struct pixel at;
        for (at = first; at.image == image; pixel_next(&at, m->rows, m->columns))
            start(m, tensors, &at);
        for (int32_t input = 0, spread = m->depth / INPUTS; input < m->depth; input++) {
            if (input >= spread && input < spread * INPUTS) continue;
            const code *weights = matrix + (ptrdiff_t)input * m->weight_step;
            const float *x = (const float *)tensors[0] + (ptrdiff_t)input * m->x.channel;
            for (at = first; at.image == image; pixel_next(&at, m->rows, m->columns)) {
                const float *from = x + image_offset(&m->x, &at);
                float *y = (float *)tensors[2] + image_offset(&m->y, &at);
                if (input < spread) add_inputs(p, tensors, from, weights, y, INPUTS);
                else add_inputs(p, tensors, from, weights, y, 1);
            }
        }
        for (at = first; at.image == image; pixel_next(&at, m->rows, m->columns))
            clamp(m, (float *)tensors[2] + image_offset(&m->y, &at));
    }
    return 0;
}

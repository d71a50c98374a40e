#include "layer_norm_f32.h"

#include "floats.h"

static float mean_of(const float *x, int32_t count)
{
    vf sum = vf_splat(0.0f);
    for (int32_t i = 0; i < count; i += LANES) sum = vf_add(sum, vf_load(x + i, count - i));
    return vf_total(sum) / (float)count;
}

static float variance_of(const float *x, int32_t count, float mean)
{
    vf zero = vf_splat(0.0f), sum = zero;
    for (int32_t i = 0; i < count; i += LANES) {
        vf distance = vf_first(vf_sub(vf_load(x + i, count - i), vf_splat(mean)), count - i, zero);
        sum = vf_mul_add(distance, distance, sum);
    }
    return vf_total(sum) / (float)count;
}

int kernel_layer_norm_f32(const struct kernel_layer_norm_f32 *p, void *const tensors[])
{
    const float *scale = tensors[2], *bias = tensors[3];
    int32_t count = p->shape[WALK_LAST];
    struct walk at = WALK_START;
    do {
        const float *x = (const float *)tensors[0] + walk_offset(&at, p->x);
        float *y = (float *)tensors[1] + walk_offset(&at, p->y);
        float mean = p->is_centred ? mean_of(x, count) : 0.0f;
        vf factor = vf_splat(1.0f / sqrtf(variance_of(x, count, mean) + p->epsilon));
        for (int32_t i = 0; i < count; i += LANES) {
            vf value = vf_mul(vf_sub(vf_load(x + i, count - i), vf_splat(mean)), factor);
            if (scale) value = vf_mul(value, vf_load(scale + i, count - i));
            if (bias) value = vf_add(value, vf_load(bias + i, count - i));
            vf_store(y + i, 1, value, count - i);
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

#include "softmax_f32.h"

#include "curves.h"

static void softmax_row(const struct kernel_softmax_f32 *p, const float *x, float *y)
{
    ptrdiff_t x_step = p->x[WALK_LAST], y_step = p->y[WALK_LAST];
    int32_t count = p->shape[WALK_LAST], is_log = p->is_log, zero_nans = p->zero_nans;
    vf beta = vf_splat(p->beta), zero = vf_splat(0.0f), peak = vf_splat(-INFINITY);
    vf sum = zero, peaks = zero;

    for (int32_t i = 0; i < count; i += LANES) {
        vf scaled = vf_mul(vf_load_strided(x + i * x_step, x_step, count - i), beta);
        peak = vf_at_least(peak, vf_first(scaled, count - i, peak));
    }
    peak = vf_splat(vf_largest(peak));
    for (int32_t i = 0; i < count; i += LANES) {
        vf shifted = vf_sub(vf_mul(vf_load_strided(x + i * x_step, x_step, count - i), beta), peak);
        vf power = vf_exp(shifted);
        if (is_log) {
            /* Each peak's 1 is counted apart, so that it doesn't round the rest of the sum away. */
            vf whole = vf_if_less(shifted, zero, zero, vf_splat(1.0f));
            peaks = vf_add(peaks, vf_first(whole, count - i, zero));
            power = vf_sub(power, whole);
        }
        sum = vf_add(sum, vf_first(power, count - i, zero));
        vf_store(y + i * y_step, y_step, is_log ? shifted : power, count - i);
    }
    float total = vf_total(sum);
    vf by = vf_splat(is_log ? log1pf(total + (vf_total(peaks) - 1)) : 1.0f / total);
    for (int32_t i = 0; i < count; i += LANES) {
        vf value = vf_load_strided(y + i * y_step, y_step, count - i);
        value = is_log ? vf_sub(value, by) : vf_mul(value, by);
        if (zero_nans) value = vf_if_nan(value, zero, value);
        vf_store(y + i * y_step, y_step, value, count - i);
    }
}

int kernel_softmax_f32(const struct kernel_softmax_f32 *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        softmax_row(p, (const float *)tensors[0] + walk_offset(&at, p->x),
                    (float *)tensors[1] + walk_offset(&at, p->y));
    } while (walk_next(&at, p->shape));
    return 0;
}

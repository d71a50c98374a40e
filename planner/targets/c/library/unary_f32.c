#include "unary_f32.h"

#include "curves.h"

/* x times the mean of 1 and a curve that rises from -1 to 1. */
INLINE vf gated(vf x, vf curve)
{
    vf half = vf_mul(x, vf_splat(0.5f));
    return vf_mul_add(half, curve, half);
}

INLINE vf gelu_tanh(vf x)
{
    vf factor = vf_mul_add(vf_mul(x, x), vf_splat(0.0356774081f), vf_splat(0.797884561f));
    return gated(x, vf_tanh(vf_mul(x, factor)));
}

INLINE vf hard_sigmoid(vf x, float slope, float offset)
{
    return vf_clamp(vf_mul_add(x, vf_splat(slope), vf_splat(offset)), 0.0f, 1.0f);
}

/* Written so that the exponential never overflows. */
INLINE vf softplus(vf x)
{
    vf tail = vf_each(log1pf, vf_exp(vf_mul(vf_abs(x), vf_splat(-1.0f))));
    return vf_add(vf_at_least(x, vf_splat(0.0f)), tail);
}

INLINE vf apply(const struct kernel_unary_f32 *p, vf x)
{
    vf zero = vf_splat(0.0f), one = vf_splat(1.0f), alpha = vf_splat(p->alpha);
    switch (p->operation) {
    case UNARY_ABS: return vf_abs(x);
    case UNARY_CEIL: return vf_each(ceilf, x);
    case UNARY_CLIP: return vf_clamp(x, p->alpha, p->beta);
    case UNARY_COS: return vf_each(cosf, x);
    case UNARY_ELU:
        return vf_mul(vf_if_less(x, zero, vf_mul(alpha, vf_each(expm1f, x)), x), vf_splat(p->beta));
    case UNARY_ERF: return vf_erf(x);
    case UNARY_EXP: return vf_exp(x);
    case UNARY_FLOOR: return vf_each(floorf, x);
    case UNARY_GELU: return gated(x, vf_erf(vf_mul(x, vf_splat(0.707106781f))));
    case UNARY_GELU_TANH: return gelu_tanh(x);
    case UNARY_HARD_SIGMOID: return hard_sigmoid(x, p->alpha, p->beta);
    case UNARY_HARD_SWISH: return vf_mul(x, hard_sigmoid(x, 1.0f / 6, 0.5f));
    case UNARY_LEAKY_RELU: return vf_if_less(x, zero, vf_mul(x, alpha), x);
    case UNARY_LOG: return vf_each(logf, x);
    case UNARY_NEG: return vf_mul(x, vf_splat(-1.0f));
    case UNARY_RECIPROCAL: return vf_div(one, x);
    case UNARY_REPLACE_NAN: return vf_if_nan(x, alpha, x);
    case UNARY_ROUND: return vf_each(nearbyintf, x);
    case UNARY_RSQRT: return vf_div(one, vf_sqrt(x));
    case UNARY_SIGMOID: return vf_sigmoid(x);
    case UNARY_SIGN: return vf_if_less(x, zero, vf_splat(-1.0f), vf_if_less(zero, x, one, x));
    case UNARY_SILU: return vf_mul(x, vf_sigmoid(x));
    case UNARY_SIN: return vf_each(sinf, x);
    case UNARY_SOFTPLUS: return softplus(x);
    case UNARY_SOFTSIGN: return vf_div(x, vf_add(one, vf_abs(x)));
    case UNARY_SQRT: return vf_sqrt(x);
    default: return vf_tanh(x);
    }
}

int kernel_unary_f32(const struct kernel_unary_f32 *p, void *const tensors[])
{
    ptrdiff_t x_step = p->x[WALK_LAST], y_step = p->y[WALK_LAST];
    struct walk at = WALK_START;
    do {
        const float *x = (const float *)tensors[0] + walk_offset(&at, p->x);
        float *y = (float *)tensors[1] + walk_offset(&at, p->y);
        for (int32_t i = 0, count = p->shape[WALK_LAST]; i < count; i += LANES) {
            vf value = apply(p, vf_load_strided(x + i * x_step, x_step, count - i));
            vf_store(y + i * y_step, y_step, value, count - i);
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

#include "binary_f32.h"

#include "curves.h"

/* The remainder that has the sign of b. */
static float floor_mod(float a, float b)
{
    float rest = fmodf(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE vf apply(int32_t operation, vf a, vf b)
{
    switch (operation) {
    case BINARY_ADD: return vf_add(a, b);
    case BINARY_DIV: return vf_div(a, b);
    case BINARY_MAX: return vf_max(a, b);
    case BINARY_MIN: return vf_min(a, b);
    case BINARY_MOD: return vf_each_pair(floor_mod, a, b);
    case BINARY_MUL: return vf_mul(a, b);
    case BINARY_POW: return vf_each_pair(powf, a, b);
    case BINARY_PRELU: return vf_if_less(a, vf_splat(0.0f), vf_mul(a, b), a);
    case BINARY_SQUARED_DIFFERENCE: return vf_mul(vf_sub(a, b), vf_sub(a, b));
    default: return vf_sub(a, b);
    }
}

INLINE void apply_all(const struct kernel_binary_f32 *p, void *const tensors[], int32_t operation)
{
    ptrdiff_t a_step = p->a[WALK_LAST], b_step = p->b[WALK_LAST], y_step = p->y[WALK_LAST];
    float low = p->low, high = p->high;
    struct walk at = WALK_START;
    do {
        const float *a = (const float *)tensors[0] + walk_offset(&at, p->a);
        const float *b = (const float *)tensors[1] + walk_offset(&at, p->b);
        float *y = (float *)tensors[2] + walk_offset(&at, p->y);
        for (int32_t i = 0, count = p->shape[WALK_LAST]; i < count; i += LANES) {
            vf value = apply(operation, vf_load_strided(a + i * a_step, a_step, count - i),
                             vf_load_strided(b + i * b_step, b_step, count - i));
            vf_store(y + i * y_step, y_step, vf_clamp(value, low, high), count - i);
        }
    } while (walk_next(&at, p->shape));
}

int kernel_binary_f32(const struct kernel_binary_f32 *p, void *const tensors[])
{
    /* The two commonest get loops of their own. */
    if (p->operation == BINARY_ADD) apply_all(p, tensors, BINARY_ADD);
    else if (p->operation == BINARY_MUL) apply_all(p, tensors, BINARY_MUL);
    else apply_all(p, tensors, p->operation);
    return 0;
}

#include "elementwise_real.h"

OWN_FRAME int32_t in_floats(const struct kernel_elementwise_real *p, const void *first,
                            ptrdiff_t a_at, const void *second, ptrdiff_t b_at)
{
    float a = load_real(first, a_at, &p->first), b = load_real(second, b_at, &p->second), y;
    switch (p->operation) {
    case SCALED_ADD: y = a + b; break;
    case SCALED_SUB: y = a - b; break;
    case SCALED_MUL: y = a * b; break;
    case SCALED_DIV: y = a / b; break;
    case SCALED_MAX: y = a > b || a != a ? a : b; break;
    case SCALED_MIN: y = a < b || a != a ? a : b; break;
    case SCALED_PRELU: y = a < 0 ? a * b : a; break;
    default: y = a;
    }
    return stored_steps(y / p->result.scale, &p->result);
}

INLINE void shortcut_row(const struct kernel_elementwise_real *p, const int8_t *a, const int8_t *b,
                         int8_t *y, int is_product)
{
    const struct real_shortcut by = p->shortcut;
    const int32_t a_zero = p->first.zero_point, b_zero = p->second.zero_point;
    const int32_t low = p->result.low, high = p->result.high;
    const ptrdiff_t a_step = p->a[WALK_LAST], b_step = p->b[WALK_LAST], y_step = p->y[WALK_LAST];
    const int64_t start = p->result.zero_point * INT64_C(0x100000000) + 0x80000000 + by.margin;
    for (ptrdiff_t i = 0, count = p->shape[WALK_LAST]; i < count; i++) {
        int32_t first = (a[i * a_step] - a_zero) * by.unit, second = b[i * b_step] - b_zero;
        int64_t fine = is_product ? start + (int64_t)(first * second) * by.a_factor
                                  : start + (int64_t)first * by.a_factor +
                                        (int64_t)(second * by.unit) * by.b_factor;
        y[i * y_step] = (int8_t)((uint32_t)fine > 2 * (uint32_t)by.margin
                                     ? clamp_i32((int32_t)(fine >> 32), low, high)
                                     : in_floats(p, a, i * a_step, b, i * b_step));
    }
}

/* What a model's input goes through. */
static void quantise_row(const struct kernel_elementwise_real *p, const float *x, int8_t *y)
{
    const struct real_result result = p->result;
    const ptrdiff_t x_step = p->a[WALK_LAST], y_step = p->y[WALK_LAST];
    for (ptrdiff_t i = 0, count = p->shape[WALK_LAST]; i < count; i++)
        y[i * y_step] = (int8_t)stored_steps(x[i * x_step] / result.scale, &result);
}

int kernel_elementwise_real(const struct kernel_elementwise_real *p, void *const tensors[])
{
    const int8_t *first = tensors[0], *second = tensors[1];
    int8_t *result = tensors[2];
    int quantises = p->operation == SCALED_REQUANTISE && p->first.element == ELEMENT_FLOAT32 &&
                    p->result.element == ELEMENT_INT8;
    struct walk at = WALK_START;
    do {
        ptrdiff_t a = walk_offset(&at, p->a), b = walk_offset(&at, p->b);
        ptrdiff_t y = walk_offset(&at, p->y);
        if (quantises) quantise_row(p, (const float *)tensors[0] + a, result + y);
        else if (p->shortcut.margin && p->operation == SCALED_MUL)
            shortcut_row(p, first + a, second + b, result + y, 1);
        else if (p->shortcut.margin) shortcut_row(p, first + a, second + b, result + y, 0);
        else
            for (ptrdiff_t i = 0; i < p->shape[WALK_LAST]; i++)
                store_integer(result, y + i * p->y[WALK_LAST], p->result.element,
                              in_floats(p, first, a + i * p->a[WALK_LAST], second,
                                        b + i * p->b[WALK_LAST]));
    } while (walk_next(&at, p->shape));
    return 0;
}

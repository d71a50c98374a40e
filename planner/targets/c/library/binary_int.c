#include "binary_int.h"

#include "channels_s8.h"

/* The zero points are already removed. */
static int32_t apply(const struct kernel_binary_int *p, int32_t a, int32_t b)
{
    if (p->operation == QUANTISED_MUL) return rescaled(&p->rescale, (int64_t)a * b);
    if (p->operation == QUANTISED_PRELU)
        return a >= 0 ? rescaled(&p->rescale, a)
                      : rescaled_by(&p->rescale, (int64_t)a * b, p->b_multiplier);
    a = multiplied(a * (1 << p->left_shift), p->a_multiplier);
    b = multiplied(b * (1 << p->left_shift), p->b_multiplier);
    switch (p->operation) {
    case QUANTISED_ADD: return rescaled(&p->rescale, a + b);
    case QUANTISED_SUB: return rescaled(&p->rescale, a - b);
    case QUANTISED_SQUAREDDIFFERENCE: return rescaled(&p->rescale, (int64_t)(a - b) * (a - b));
    case QUANTISED_EQUAL: return a == b;
    case QUANTISED_LESS: return a < b;
    case QUANTISED_LESS_OR_EQUAL: return a <= b;
    case QUANTISED_GREATER: return a > b;
    default: return a >= b;
    }
}

#if INTEGER_LANES > 1

INLINE vi centred(const int8_t *x, int32_t step, int32_t zero_point)
{
    return vi_sub(step ? vi_from_s8(x) : vi_splat(*x), vi_splat(zero_point));
}

INLINE vi times(vi x, struct multiplier by)
{
    return vi_multiplied(x, vi_splat(by.value), vi_splat(by.shift));
}

/* The operation is a constant, so that what the multipliers need is found before the loop. */
INLINE vi apply_lanes(const struct kernel_binary_int *p, vi a, vi b, int operation)
{
    if (operation == QUANTISED_MUL) return times(vi_mul(a, b), p->rescale.multiplier);
    a = times(vi_shift_left(a, vi_splat(p->left_shift)), p->a_multiplier);
    b = times(vi_shift_left(b, vi_splat(p->left_shift)), p->b_multiplier);
    return times(operation == QUANTISED_ADD ? vi_add(a, b) : vi_sub(a, b), p->rescale.multiplier);
}

INLINE int32_t apply_eights(const struct kernel_binary_int *p, const int8_t *a, const int8_t *b,
                            int8_t *y, int operation)
{
    int32_t a_step = p->a[WALK_LAST], b_step = p->b[WALK_LAST], done = 0;
    struct range_s8 range = {p->rescale.zero_point, p->rescale.low, p->rescale.high, ROUND_FIXED};
    for (; done + 8 <= p->shape[WALK_LAST]; done += 8) {
        struct block values = {{vi_splat(0)}};
        UNROLL for (int v = 0; v < 8 / INTEGER_LANES; v++) {
            int32_t at = done + v * INTEGER_LANES;
            values.of[v] = apply_lanes(p, centred(a + at * a_step, a_step, p->a_zero_point),
                                       centred(b + at * b_step, b_step, p->b_zero_point), operation);
        }
        store_block(y + done, values, &range, 8, 8, ROUND_FIXED);
    }
    return done;
}

/* Computes as much of an int8 row as it can, eight at a time, and returns how much that is. */
OWN_FRAME int32_t apply_vectors(const struct kernel_binary_int *restrict p, const int8_t *a,
                                const int8_t *b, int8_t *y)
{
    if ((p->a[WALK_LAST] | p->b[WALK_LAST]) & ~1 || p->y[WALK_LAST] != 1) return 0;
    switch (p->operation) {
    case QUANTISED_ADD: return apply_eights(p, a, b, y, QUANTISED_ADD);
    case QUANTISED_SUB: return apply_eights(p, a, b, y, QUANTISED_SUB);
    case QUANTISED_MUL: return apply_eights(p, a, b, y, QUANTISED_MUL);
    default: return 0;
    }
}

#endif

int kernel_binary_int(const struct kernel_binary_int *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t a = walk_offset(&at, p->a), b = walk_offset(&at, p->b);
        ptrdiff_t y = walk_offset(&at, p->y), i = 0;
#if INTEGER_LANES > 1
        if (p->element == ELEMENT_INT8)
            i = apply_vectors(p, (const int8_t *)tensors[0] + a, (const int8_t *)tensors[1] + b,
                              (int8_t *)tensors[2] + y);
#endif
        for (; i < p->shape[WALK_LAST]; i++) {
            int32_t first = (int32_t)load_integer(tensors[0], a + i * p->a[WALK_LAST], p->element);
            int32_t second = (int32_t)load_integer(tensors[1], b + i * p->b[WALK_LAST], p->element);
            int32_t value = apply(p, first - p->a_zero_point, second - p->b_zero_point);
            store_integer(tensors[2], y + i * p->y[WALK_LAST], p->y_element, value);
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

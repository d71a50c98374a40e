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

#if KERNELS_AVX2

INLINE struct lanes_multiplier spread(struct multiplier by)
{
    return lanes_multiplier(_mm256_set1_epi32(by.value), _mm256_set1_epi32(by.shift));
}

INLINE __m256i centred(const int8_t *x, int32_t step, int32_t zero_point)
{
    __m256i values =
        step ? _mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)x)) : _mm256_set1_epi32(*x);
    return _mm256_sub_epi32(values, _mm256_set1_epi32(zero_point));
}

/* Computes as much of an int8 row as is whole vectors, and returns how many elements that is. */
static int32_t apply_vectors(const struct kernel_binary_int *restrict p, const int8_t *a,
                             const int8_t *b, int8_t *y)
{
    int32_t a_step = p->a[WALK_LAST], b_step = p->b[WALK_LAST], done = 0;
    if (p->operation > QUANTISED_MUL || (a_step | b_step) & ~1 || p->y[WALK_LAST] != 1) return 0;
    struct lanes_multiplier a_by = spread(p->a_multiplier), b_by = spread(p->b_multiplier);
    struct lanes_multiplier y_by = spread(p->rescale.multiplier);
    struct range_s8 range = {p->rescale.zero_point, p->rescale.low, p->rescale.high};
    __m256i left_shift = _mm256_set1_epi32(p->left_shift);
    for (; done + 8 <= p->shape[WALK_LAST]; done += 8) {
        __m256i first = centred(a + done * a_step, a_step, p->a_zero_point);
        __m256i second = centred(b + done * b_step, b_step, p->b_zero_point), value;
        if (p->operation == QUANTISED_MUL) {
            value = _mm256_mullo_epi32(first, second);
        } else {
            first = lanes_multiplied(_mm256_sllv_epi32(first, left_shift), &a_by);
            second = lanes_multiplied(_mm256_sllv_epi32(second, left_shift), &b_by);
            value = p->operation == QUANTISED_ADD ? _mm256_add_epi32(first, second)
                                                  : _mm256_sub_epi32(first, second);
        }
        value = lanes_multiplied(value, &y_by);
        store_block(y + done, narrowed(value, value, &range), 8);
    }
    return done;
}

#endif

int kernel_binary_int(const struct kernel_binary_int *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t a = walk_offset(&at, p->a), b = walk_offset(&at, p->b);
        ptrdiff_t y = walk_offset(&at, p->y), i = 0;
#if KERNELS_AVX2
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

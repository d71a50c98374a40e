#include "unit_length_s8.h"

#include "rescale.h"

#define ONE_Q3 (1 << 28)
#define ROOT_OF_HALF 1518500250
#define RESULT_BITS 7

/* 1 / sqrt(x) for x below 2^29: five steps of Newton's method, with three whole bits. */
static struct multiplier inverse_root(int32_t x)
{
    struct multiplier root = {INT32_MAX, 0};
    int32_t pairs = 0, estimate = ONE_Q3;
    if (x <= 1) return root;
    for (; x < 1 << 27; x <<= 2) pairs++;
    int32_t half = rounding_shift(x >> 1, 1);
    for (int step = 0; step < 5; step++) {
        int32_t cube = saturating_shift(high_product(high_product(estimate, estimate), estimate), 6);
        int32_t next = high_product(ONE_Q3 / 2 * 3, estimate) - high_product(half, cube);
        estimate = saturating_shift(next, 3);
    }
    root.value = high_product(estimate, ROOT_OF_HALF) << max_i32(pairs - 11, 0);
    root.shift = min_i32(pairs - 11, 0);
    return root;
}

int kernel_unit_length_s8(const struct kernel_unit_length_s8 *p, void *const tensors[])
{
    ptrdiff_t x_step = p->x[WALK_LAST], y_step = p->y[WALK_LAST];
    struct walk at = WALK_START;
    do {
        const int8_t *x = (const int8_t *)tensors[0] + walk_offset(&at, p->x);
        int8_t *y = (int8_t *)tensors[1] + walk_offset(&at, p->y);
        int32_t squares = 0;
        for (int32_t i = 0; i < p->shape[WALK_LAST]; i++)
            squares += (x[i * x_step] - p->zero_point) * (x[i * x_step] - p->zero_point);
        struct multiplier by = inverse_root(squares);
        by.shift += RESULT_BITS;
        for (int32_t i = 0; i < p->shape[WALK_LAST]; i++) {
            int32_t value = multiplied(x[i * x_step] - p->zero_point, by);
            y[i * y_step] = (int8_t)clamp_i32(value, INT8_MIN, INT8_MAX);
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

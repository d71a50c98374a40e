#include "unary_s16.h"

static int32_t apply(const struct kernel_unary_s16 *p, const uint16_t *table, int32_t x)
{
    if (p->operation == S16_SIGMOID) return sigmoid_s16(table, p->squash, x);
    if (p->operation == S16_TANH) return tanh_s16(table, p->squash, x);
    x -= p->x_zero_point;
    if (p->operation == S16_MIRRORED_RAMP && x < 0) x = -x;
    int32_t scaled =
        x >= 0 ? multiplied(x, p->positive) : p->negative_sign * multiplied(x, p->negative);
    return clamp_i32(scaled, p->low - p->zero_point, p->high - p->zero_point) + p->zero_point;
}

int kernel_unary_s16(const struct kernel_unary_s16 *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        const int16_t *x = (const int16_t *)tensors[0] + walk_offset(&at, p->x);
        int16_t *y = (int16_t *)tensors[1] + walk_offset(&at, p->y);
        for (ptrdiff_t i = 0; i < p->shape[WALK_LAST]; i++)
            y[i * p->y[WALK_LAST]] = (int16_t)apply(p, tensors[2], x[i * p->x[WALK_LAST]]);
    } while (walk_next(&at, p->shape));
    return 0;
}

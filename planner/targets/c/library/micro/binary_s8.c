#include "binary_s8.h"

#define WITH_PAIRS
#include "results.h"

#define CHUNK 128

HOT void compute(const struct kernel_binary_s8 *p, const struct pair *pair)
{
    if (p->multiplies) multiply_row(pair);
    else add_row(pair);
#if ONLY_SATURATES
    if (p->high - p->low != 255) clamp_row(pair->y, pair->count, p->low, p->high);
#endif
}

static const int8_t *made_dense(const int8_t *x, ptrdiff_t step, int32_t count, int8_t *to)
{
    if (step == 1) return x;
    for (int32_t i = 0; i < count; i++) to[i] = x[i * step];
    return to;
}

/* A row with other steps than one goes through the stack. */
OWN_FRAME void compute_strided(const struct kernel_binary_s8 *p, struct pair row)
{
    const ptrdiff_t a_step = p->a[WALK_LAST], b_step = p->b[WALK_LAST], y_step = p->y[WALK_LAST];
    int8_t first[CHUNK], second[CHUNK];
    struct pair pair = row;
    for (int32_t done = 0; done < row.count; done += pair.count) {
        pair.count = min_i32(row.count - done, CHUNK);
        pair.a = made_dense(row.a + done * a_step, a_step, pair.count, first);
        pair.b = made_dense(row.b + done * b_step, b_step, pair.count, second);
        pair.y = y_step == 1 ? row.y + done : first;
        compute(p, &pair);
        for (int32_t i = 0; y_step != 1 && i < pair.count; i++)
            row.y[(done + i) * y_step] = first[i];
    }
}

int kernel_binary_s8(const struct kernel_binary_s8 *p, void *const tensors[])
{
    const int is_dense = p->a[WALK_LAST] == 1 && p->b[WALK_LAST] == 1 && p->y[WALK_LAST] == 1;
    struct pair row;
    row.by = p->by, row.count = p->shape[WALK_LAST], row.low = p->low, row.high = p->high;
    struct walk at = WALK_START;
    do {
        row.a = (const int8_t *)tensors[0] + walk_offset(&at, p->a);
        row.b = (const int8_t *)tensors[1] + walk_offset(&at, p->b);
        row.y = (int8_t *)tensors[2] + walk_offset(&at, p->y);
        if (is_dense) compute(p, &row);
        else compute_strided(p, row);
    } while (walk_next(&at, p->shape));
    return 0;
}

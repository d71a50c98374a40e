#include "reduce_int.h"

#include "bytes.h"
#include "channel_runs.h"

#define WIDTH 128

INLINE int64_t total_of(const struct reduction *axes, const void *x, ptrdiff_t origin,
                        int32_t operation, int32_t element)
{
    int64_t total = operation == REDUCE_SUM    ? 0
                    : operation == REDUCE_PROD ? 1
                                               : load_integer(x, origin, element);
    struct walk at = WALK_START;
    do {
        ptrdiff_t from = origin + walk_offset(&at, axes->reduced_x);
        for (int32_t i = 0; i < axes->reduced_shape[WALK_LAST]; i++) {
            int64_t value = load_integer(x, from, element);
            if (operation == REDUCE_SUM) total = (int64_t)((uint64_t)total + (uint64_t)value);
            else if (operation == REDUCE_PROD) total = (int64_t)((uint64_t)total * (uint64_t)value);
            else if (operation == REDUCE_MAX ? value > total : value < total) total = value;
            from += axes->reduced_x[WALK_LAST];
        }
    } while (walk_next(&at, axes->reduced_shape));
    return total;
}

static int64_t finished(const struct kernel_reduce_int *p, int64_t total)
{
    return p->finish == FINISH_RESCALE ? rescaled(&p->rescale, total - p->offset) : total;
}

/* Sums up to WIDTH neighbours along the last axis that is kept, which is dense. */
OWN_FRAME void sum_channels(const struct kernel_reduce_int *p, const int8_t *x,
                            const int32_t *carried, void *y, ptrdiff_t to, int32_t width)
{
    const struct reduction *axes = &p->axes;
    uint32_t totals[WIDTH];
    struct walk at = WALK_START;
    if (carried) move_bytes(totals, carried, sizeof *totals * (size_t)width);
    else set_bytes(totals, 0, sizeof *totals * (size_t)width);
    do {
        const int8_t *row = x + walk_offset(&at, axes->reduced_x);
        for (ptrdiff_t i = 0; i < axes->reduced_shape[WALK_LAST]; i++)
            add_channels(totals, row + i * axes->reduced_x[WALK_LAST], width);
    } while (walk_next(&at, axes->reduced_shape));
    if (p->finish == FINISH_NONE && p->y_element == ELEMENT_INT32) {
        move_bytes((int32_t *)y + to, totals, sizeof *totals * (size_t)width);
        return;
    }
    for (int32_t i = 0; i < width; i++)
        store_integer(y, to + i, p->y_element, finished(p, (int32_t)totals[i]));
}

/* Whether `sum_channels` can do it: its totals have 32 bits. */
INLINE int sums_channels(const struct kernel_reduce_int *p, int is_carried)
{
    const struct reduction *axes = &p->axes;
    const int32_t *shape = axes->reduced_shape;
    return axes->x[WALK_LAST] == 1 && axes->y[WALK_LAST] == 1 &&
           (!is_carried || axes->carried[WALK_LAST] == 1) &&
           shape[0] * shape[1] * shape[2] * shape[3] < 1 << 24;
}

int kernel_reduce_int(const struct kernel_reduce_int *p, void *const tensors[])
{
    const struct reduction *axes = &p->axes;
    const int32_t *carried = tensors[2];
    int is_int8_sum = p->operation == REDUCE_SUM && p->x_element == ELEMENT_INT8;
    struct walk at = WALK_START;
    do {
        ptrdiff_t count = axes->shape[WALK_LAST], i = 0;
        for (; is_int8_sum && sums_channels(p, carried != NULL) && i < count; i += WIDTH) {
            sum_channels(p, (const int8_t *)tensors[0] + walk_offset(&at, axes->x) + i,
                         carried ? carried + walk_offset(&at, axes->carried) + i : NULL, tensors[1],
                         walk_offset(&at, axes->y) + i, min_i32((int32_t)(count - i), WIDTH));
        }
        for (; i < count; i++) {
            ptrdiff_t from = walk_offset(&at, axes->x) + i * axes->x[WALK_LAST];
            ptrdiff_t to = walk_offset(&at, axes->y) + i * axes->y[WALK_LAST];
            int64_t total = is_int8_sum
                                ? total_of(axes, tensors[0], from, REDUCE_SUM, ELEMENT_INT8)
                                : total_of(axes, tensors[0], from, p->operation, p->x_element);
            if (carried)
                total += carried[walk_offset(&at, axes->carried) + i * axes->carried[WALK_LAST]];
            store_integer(tensors[1], to, p->y_element, finished(p, total));
        }
    } while (walk_next(&at, axes->shape));
    return 0;
}

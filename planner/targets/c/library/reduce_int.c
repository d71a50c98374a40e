#include "reduce_int.h"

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
    if (p->finish == FINISH_RESCALE) return rescaled(&p->rescale, total - p->offset);
    if (p->finish == FINISH_NONE) return total;
    return clamp_i32(rounded_mean((int32_t)total, p->divisor), p->rescale.low, p->rescale.high);
}

int kernel_reduce_int(const struct kernel_reduce_int *p, void *const tensors[])
{
    const struct reduction *axes = &p->axes;
    const int32_t *carried = tensors[2];
    int is_int8_sum = p->operation == REDUCE_SUM && p->x_element == ELEMENT_INT8;
    struct walk at = WALK_START;
    do {
        for (ptrdiff_t i = 0; i < axes->shape[WALK_LAST]; i++) {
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

#include "top_k.h"

/* The best positions so far are a heap in the result, with the worst of them at its root. */
struct row {
    const struct kernel_top_k *p;
    const char *x;
    int64_t *positions;
};

static int64_t *slot(const struct row *row, ptrdiff_t index)
{
    return row->positions + index * row->p->positions[WALK_LAST];
}

static int comes_after(const struct row *row, int64_t first, int64_t second)
{
    const struct kernel_top_k *p = row->p;
    ptrdiff_t i = (ptrdiff_t)first * p->x[WALK_LAST], j = (ptrdiff_t)second * p->x[WALK_LAST];
    int order;
    if (p->element == ELEMENT_FLOAT32) {
        float a = ((const float *)(const void *)row->x)[i];
        float b = ((const float *)(const void *)row->x)[j];
        if (!isnan(a) != !isnan(b)) return isnan(a) != 0;
        order = (a > b) - (a < b);
    } else {
        int64_t a = load_integer(row->x, i, p->element), b = load_integer(row->x, j, p->element);
        order = (a > b) - (a < b);
    }
    return order == 0 ? first > second : (order < 0) == (p->is_largest != 0);
}

/* Puts `position` at or below `hole`, in a heap of `size`. */
static void sink(const struct row *row, ptrdiff_t hole, ptrdiff_t size, int64_t position)
{
    for (ptrdiff_t child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && comes_after(row, *slot(row, child + 1), *slot(row, child));
        if (!comes_after(row, *slot(row, child), position)) break;
        *slot(row, hole) = *slot(row, child);
    }
    *slot(row, hole) = position;
}

static void select_positions(const struct row *row)
{
    ptrdiff_t count = row->p->count;
    for (ptrdiff_t i = count - 1; i >= 0; i--) sink(row, i, count, i);
    for (ptrdiff_t i = count; i < row->p->shape[WALK_LAST]; i++)
        if (comes_after(row, *slot(row, 0), i)) sink(row, 0, count, i);
    for (ptrdiff_t size = count - 1; size > 0; size--) {
        int64_t last = *slot(row, size);
        *slot(row, size) = *slot(row, 0);
        sink(row, 0, size, last);
    }
}

int kernel_top_k(const struct kernel_top_k *p, void *const tensors[])
{
    ptrdiff_t bytes = p->element_bytes;
    struct walk at = WALK_START;
    do {
        struct row row = {p, (const char *)tensors[0] + walk_offset(&at, p->x) * bytes,
                          (int64_t *)tensors[2] + walk_offset(&at, p->positions)};
        char *values = (char *)tensors[1] + walk_offset(&at, p->values) * bytes;
        select_positions(&row);
        for (ptrdiff_t i = 0; i < p->count; i++)
            memcpy(values + i * p->values[WALK_LAST] * bytes,
                   row.x + (ptrdiff_t)*slot(&row, i) * p->x[WALK_LAST] * bytes, (size_t)bytes);
    } while (walk_next(&at, p->shape));
    return 0;
}

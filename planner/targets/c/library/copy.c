#include "copy.h"

#include "bytes.h"

INLINE void copy_row(const struct kernel_copy *p, const char *x, char *y, ptrdiff_t bytes)
{
    ptrdiff_t x_step = p->x[WALK_LAST] * bytes, y_step = p->y[WALK_LAST] * bytes;
    for (int32_t i = 0, count = p->shape[WALK_LAST]; i < count; i++)
        memmove(y + i * y_step, x + i * x_step, (size_t)bytes);
}

int kernel_copy(const struct kernel_copy *p, void *const tensors[])
{
    ptrdiff_t bytes = p->element_bytes;
    int is_dense = p->x[WALK_LAST] == 1 && p->y[WALK_LAST] == 1;
    int is_fill = p->x[WALK_LAST] == 0 && p->y[WALK_LAST] == 1 && bytes == 1;
    struct walk at = WALK_START;
    do {
        const char *x = (const char *)tensors[0] + walk_offset(&at, p->x) * bytes;
        char *y = (char *)tensors[1] + walk_offset(&at, p->y) * bytes;
        /* A constant size turns each element's move into one instruction. */
        if (is_dense) move_bytes(y, x, (size_t)(p->shape[WALK_LAST] * bytes));
        else if (is_fill) set_bytes(y, (uint8_t)*x, (size_t)p->shape[WALK_LAST]);
        else if (bytes == 1) copy_row(p, x, y, 1);
        else if (bytes == 2) copy_row(p, x, y, 2);
        else if (bytes == 4) copy_row(p, x, y, 4);
        else copy_row(p, x, y, 8);
    } while (walk_next(&at, p->shape));
    return 0;
}

#include "where.h"

INLINE void pick_row(const struct kernel_where *p, void *const tensors[], const struct walk *at,
                     ptrdiff_t bytes)
{
    const uint8_t *condition = (const uint8_t *)tensors[0] + walk_offset(at, p->condition);
    const char *a = (const char *)tensors[1] + walk_offset(at, p->a) * bytes;
    const char *b = (const char *)tensors[2] + walk_offset(at, p->b) * bytes;
    char *y = (char *)tensors[3] + walk_offset(at, p->y) * bytes;
    for (ptrdiff_t i = 0; i < p->shape[WALK_LAST]; i++) {
        const char *picked = condition[i * p->condition[WALK_LAST]]
                                 ? a + i * p->a[WALK_LAST] * bytes
                                 : b + i * p->b[WALK_LAST] * bytes;
        memmove(y + i * p->y[WALK_LAST] * bytes, picked, (size_t)bytes);
    }
}

int kernel_where(const struct kernel_where *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        if (p->element_bytes == 4) pick_row(p, tensors, &at, 4);
        else pick_row(p, tensors, &at, p->element_bytes);
    } while (walk_next(&at, p->shape));
    return 0;
}

#include "lookup_s8.h"

int kernel_lookup_s8(const struct kernel_lookup_s8 *p, void *const tensors[])
{
    const int8_t *table = tensors[2];
    ptrdiff_t x_step = p->x[WALK_LAST], y_step = p->y[WALK_LAST], count = p->shape[WALK_LAST];
    struct walk at = WALK_START;
    do {
        const int8_t *x = (const int8_t *)tensors[0] + walk_offset(&at, p->x);
        int8_t *y = (int8_t *)tensors[1] + walk_offset(&at, p->y);
        for (ptrdiff_t i = 0; i < count; i++) y[i * y_step] = table[x[i * x_step] + 128];
    } while (walk_next(&at, p->shape));
    return 0;
}

#include "cumulative.h"

int kernel_cumulative(const struct kernel_cumulative *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t x = walk_offset(&at, p->x), y = walk_offset(&at, p->y);
        float real = p->is_product ? 1.0f : 0.0f;
        uint64_t whole = p->is_product ? 1 : 0;
        for (int32_t i = 0; i < p->shape[WALK_LAST]; i++) {
            if (p->element == ELEMENT_FLOAT32) {
                float before = real, value = ((const float *)tensors[0])[x];
                real = p->is_product ? real * value : real + value;
                store_float(tensors[1], y, p->is_exclusive ? before : real);
            } else {
                uint64_t before = whole, value = (uint64_t)load_integer(tensors[0], x, p->element);
                whole = p->is_product ? whole * value : whole + value;
                store_integer(tensors[1], y, p->element,
                              (int64_t)(p->is_exclusive ? before : whole));
            }
            x += p->x[WALK_LAST], y += p->y[WALK_LAST];
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

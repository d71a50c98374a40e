#include "arg_reduce.h"

/* Positive if the element at `at` beats the one at `best`, and zero if they tie. */
static int advantage(const struct kernel_arg_reduce *p, const void *x, ptrdiff_t at, ptrdiff_t best)
{
    int order;
    if (p->element == ELEMENT_FLOAT32) {
        float a = ((const float *)x)[at], b = ((const float *)x)[best];
        if (isnan(a) || isnan(b)) return !isnan(b) - !isnan(a);
        order = (a > b) - (a < b);
    } else {
        int64_t a = load_integer(x, at, p->element), b = load_integer(x, best, p->element);
        order = (a > b) - (a < b);
    }
    return p->is_max ? order : -order;
}

int kernel_arg_reduce(const struct kernel_arg_reduce *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t x = walk_offset(&at, p->x), step = p->x[WALK_LAST], best = 0;
        for (ptrdiff_t i = 1; i < p->shape[WALK_LAST]; i++) {
            int lead = advantage(p, tensors[0], x + i * step, x + best * step);
            if (lead > 0 || (lead == 0 && p->takes_last)) best = i;
        }
        store_integer(tensors[1], walk_offset(&at, p->y), ELEMENT_INT64, best);
    } while (walk_next(&at, p->shape));
    return 0;
}

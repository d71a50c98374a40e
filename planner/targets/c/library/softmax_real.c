#include "softmax_real.h"

INLINE int32_t exponential(void *const tensors[], int32_t distance)
{
    const int32_t *low = tensors[2], *high = tensors[3];
    return (int32_t)((int64_t)low[distance & 255] * high[distance >> 8] >> 30);
}

static void softmax_row(const struct kernel_softmax_real *p, void *const tensors[], ptrdiff_t from,
                        ptrdiff_t to)
{
    ptrdiff_t step = p->x[WALK_LAST], count = p->shape[WALK_LAST];
    int32_t peak = INT16_MIN;
    int64_t sum = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        peak = max_i32(peak, (int32_t)load_integer(tensors[0], from + i * step, p->x_element));
    for (ptrdiff_t i = 0; i < count; i++) {
        int32_t x = (int32_t)load_integer(tensors[0], from + i * step, p->x_element);
        sum += exponential(tensors, peak - x);
    }
    float factor = 1.0f / ((float)sum * p->result.scale);
    for (ptrdiff_t i = 0; i < count; i++) {
        int32_t x = (int32_t)load_integer(tensors[0], from + i * step, p->x_element);
        volatile float steps = (float)exponential(tensors, peak - x) * factor;
        store_integer(tensors[1], to + i * p->y[WALK_LAST], p->result.element,
                      stored_steps(steps, &p->result));
    }
}

int kernel_softmax_real(const struct kernel_softmax_real *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do softmax_row(p, tensors, walk_offset(&at, p->x), walk_offset(&at, p->y));
    while (walk_next(&at, p->shape));
    return 0;
}

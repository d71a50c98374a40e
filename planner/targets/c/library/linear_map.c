#include "linear_map.h"

int kernel_linear_map(const struct kernel_linear_map *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t x = walk_offset(&at, p->x), y = walk_offset(&at, p->y);
        const float *scales = (const float *)tensors[1] + walk_offset(&at, p->scale);
        const float *zeros = (const float *)tensors[2] + walk_offset(&at, p->zero);
        for (ptrdiff_t i = 0; i < p->shape[WALK_LAST]; i++) {
            float scale = scales[i * p->scale[WALK_LAST]], zero = zeros[i * p->zero[WALK_LAST]];
            if (p->quantises) {
                float steps = ((const float *)tensors[0])[x] / scale;
                int32_t stored = nearest_stored(steps, zero, p->low, p->high);
                store_integer(tensors[3], y, p->element, stored);
            } else {
                float stored = (float)load_integer(tensors[0], x, p->element);
                store_float(tensors[3], y, (stored - zero) * scale);
            }
            x += p->x[WALK_LAST], y += p->y[WALK_LAST];
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

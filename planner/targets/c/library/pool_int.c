#include "pool_int.h"

#include "patch.h"
#include "rescale.h"

INLINE int32_t pooled(const struct kernel_pool_int *p, const void *x, const struct patch *patch,
                      int32_t channel, int32_t element)
{
    uint32_t sum = 0;
    int32_t largest = p->low;
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + (ptrdiff_t)channel * p->x.channel +
                         pixel_offset(&p->x, row * p->rows.dilation, 0);
        for (int32_t column = 0; column < patch->columns; column++) {
            int32_t value = (int32_t)load_integer(x, from, element);
            sum += (uint32_t)value;
            largest = max_i32(largest, value);
            from += (ptrdiff_t)p->columns.dilation * p->x.column;
        }
    }
    return p->is_average ? rounded_mean((int32_t)sum, patch->rows * patch->columns) : largest;
}

int kernel_pool_int(const struct kernel_pool_int *p, void *const tensors[])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        for (int32_t channel = 0; channel < p->channels; channel++) {
            int32_t value = p->element == ELEMENT_INT8
                                ? pooled(p, tensors[0], &patch, channel, ELEMENT_INT8)
                                : pooled(p, tensors[0], &patch, channel, p->element);
            ptrdiff_t to = image_offset(&p->y, &at) + (ptrdiff_t)channel * p->y.channel;
            store_integer(tensors[1], to, p->element, clamp_i32(value, p->low, p->high));
        }
    }
    return 0;
}

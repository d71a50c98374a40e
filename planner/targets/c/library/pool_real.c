#include "pool_real.h"

#include "patch.h"

/* Row by row, since the order of a float sum decides its ties. */
static float total(const struct kernel_pool_real *p, const void *x, const struct patch *patch,
                   int32_t channel)
{
    float sum = 0;
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + (ptrdiff_t)channel * p->x.channel +
                         pixel_offset(&p->x, row * p->rows.dilation, 0);
        for (int32_t column = 0; column < patch->columns; column++) {
            sum += load_real(x, from, &p->operand);
            from += (ptrdiff_t)p->columns.dilation * p->x.column;
        }
    }
    return sum;
}

int kernel_pool_real(const struct kernel_pool_real *p, void *const tensors[])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        int32_t count = counted_taps(&p->rows, p->counted_rows, at.row) *
                        counted_taps(&p->columns, p->counted_columns, at.column);
        for (int32_t channel = 0; channel < p->channels; channel++) {
            float mean = total(p, tensors[0], &patch, channel) / (float)max_i32(count, 1);
            ptrdiff_t to = image_offset(&p->y, &at) + (ptrdiff_t)channel * p->y.channel;
            store_integer(tensors[1], to, p->result.element,
                          stored_steps(mean / p->result.scale, &p->result));
        }
    }
    return 0;
}

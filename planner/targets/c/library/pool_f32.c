#include "pool_f32.h"

#include "floats.h"
#include "patch.h"

INLINE vf pooled(const struct kernel_pool_f32 *p, const float *x, const struct patch *patch,
                 int32_t channel, int is_average)
{
    vf total = vf_splat(is_average ? 0.0f : -INFINITY);
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + (ptrdiff_t)channel * p->x.channel +
                         pixel_offset(&p->x, row * p->rows.dilation, 0);
        for (int32_t column = 0; column < patch->columns; column++) {
            vf value = vf_load_strided(x + from, p->x.channel, p->channels - channel);
            total = is_average ? vf_add(total, value) : vf_max(total, value);
            from += (ptrdiff_t)p->columns.dilation * p->x.column;
        }
    }
    return total;
}

int kernel_pool_f32(const struct kernel_pool_f32 *restrict p, void *const tensors[restrict])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        float *y = (float *)tensors[1] + image_offset(&p->y, &at);
        vf divisor = vf_splat((float)counted_taps(&p->rows, p->counted_rows, at.row) *
                              (float)counted_taps(&p->columns, p->counted_columns, at.column));
        for (int32_t channel = 0; channel < p->channels; channel += LANES) {
            vf value = p->is_average ? vf_div(pooled(p, tensors[0], &patch, channel, 1), divisor)
                                     : pooled(p, tensors[0], &patch, channel, 0);
            vf_store(y + (ptrdiff_t)channel * p->y.channel, p->y.channel,
                     vf_clamp(value, p->low, p->high), p->channels - channel);
        }
    }
    return 0;
}

#include "pool_f32.h"

#include "floats.h"

static int32_t counted(const struct window_axis *axis, struct counted_padding padding, int32_t at)
{
    struct taps taps = taps_between(axis, at, -padding.before, axis->inputs + padding.after);
    return taps.stop - taps.first;
}

static void pool_pixel(const struct kernel_pool_f32 *p, const struct pixel *at, const float *image,
                       float *y)
{
    struct taps rows = window_taps(&p->rows, at->row), columns = window_taps(&p->columns, at->column);
    int32_t divisor = !p->is_average ? 1
                                     : counted(&p->rows, p->counted_rows, at->row) *
                                           counted(&p->columns, p->counted_columns, at->column);
    for (int32_t channel = 0; channel < p->channels; channel += LANES) {
        int32_t lanes = p->channels - channel;
        const float *x = image + (ptrdiff_t)channel * p->x.channel;
        vf total = vf_splat(p->is_average ? 0.0f : -INFINITY);
        for (int32_t i = rows.first; i < rows.stop; i++) {
            for (int32_t j = columns.first; j < columns.stop; j++) {
                ptrdiff_t tap = pixel_offset(&p->x, rows.origin + i * p->rows.dilation,
                                             columns.origin + j * p->columns.dilation);
                vf value = vf_load_strided(x + tap, p->x.channel, lanes);
                total = p->is_average ? vf_add(total, value) : vf_max(total, value);
            }
        }
        if (p->is_average) total = vf_div(total, vf_splat((float)divisor));
        total = vf_clamp(total, p->low, p->high);
        vf_store(y + (ptrdiff_t)channel * p->y.channel, p->y.channel, total, lanes);
    }
}

int kernel_pool_f32(const struct kernel_pool_f32 *p, void *const tensors[])
{
    const float *x = tensors[0];
    float *y = tensors[1];
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs))
        pool_pixel(p, &at, x + (ptrdiff_t)at.image * p->x.batch, y + image_offset(&p->y, &at));
    return 0;
}

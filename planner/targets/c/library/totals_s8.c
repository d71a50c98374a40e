#include "totals_s8.h"

#include "channel_runs.h"
#include "rescale.h"

int kernel_totals_s8(const struct kernel_totals_s8 *p, void *const tensors[])
{
    int8_t *pixels = tensors[0];
    uint32_t *totals = tensors[1];
    for (int32_t i = 0; p->is_first && i < p->channels; i++) totals[i] = 0;
    for (ptrdiff_t i = 0; i < p->pixels; i++)
        add_channels(totals, pixels + i * p->stride, p->channels);
    for (int32_t i = 0; p->pixels == 0 && i < p->channels; i++)
        pixels[i] = (int8_t)clamp_i32(rounded_mean((int32_t)totals[i], p->divisor), p->low, p->high);
    return 0;
}

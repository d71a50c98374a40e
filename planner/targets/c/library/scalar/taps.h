/* Sums the taps of a depthwise convolution in plain C, for patches.h. */
#ifndef KERNELS_SCALAR_TAPS_H
#define KERNELS_SCALAR_TAPS_H

#include "patches.h"

#ifndef TAP_LANES
#define TAP_LANES 4
#endif

HOT void sum_group(const struct patches *p, const int8_t *x, const int8_t *w, const int32_t *bias,
                   int32_t *to)
{
    const int32_t zero_point = p->zero_point;
    const ptrdiff_t step = p->column_step;
    uint32_t sums[TAP_LANES];
    UNROLLED for (int i = 0; i < TAP_LANES; i++)
        sums[i] = (uint32_t)bias[i];
    for (int32_t rows = p->rows;; x += p->row_step, w += p->weight_row_step) {
        const int8_t *from = x, *tap = w, *last = w + TAP_LANES * (p->columns - 1);
        for (;; from += step, tap += TAP_LANES) {
            UNROLLED for (int i = 0; i < TAP_LANES; i++)
                sums[i] += (uint32_t)((from[i] - zero_point) * tap[i]);
            if (tap == last) break;
        }
        if (--rows == 0) break;
    }
    UNROLLED for (int i = 0; i < TAP_LANES; i++)
        to[i] = (int32_t)sums[i];
}

OWN_FRAME void sum_taps(const struct patches *restrict p)
{
    for (int32_t i = 0; i < p->pixels; i++) {
        for (int32_t group = 0; group < p->groups; group++)
            sum_group(p, p->x + i * p->pixel_step + group * TAP_LANES,
                      p->weights + group * p->weight_group_step, p->bias + group * TAP_LANES,
                      p->sums + i * p->pitch + group * TAP_LANES);
    }
}

#endif

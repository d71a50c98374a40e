/* Sums the taps of a depthwise convolution in plain C, for patches.h. */
#ifndef KERNELS_SCALAR_TAPS_H
#define KERNELS_SCALAR_TAPS_H

#include "patches.h"

#ifndef TAP_LANES
#define TAP_LANES 4
#endif

HOT void sum_group(const struct patches *p, const int8_t *x, const int8_t *w, uint32_t *sums)
{
    const int32_t zero_point = p->zero_point;
    const ptrdiff_t step = p->column_step;
    for (int32_t rows = p->rows;; x += p->row_step, w += p->weight_row_step) {
        const int8_t *from = x, *tap = w, *last = w + TAP_LANES * (p->columns - 1);
        for (;; from += step, tap += TAP_LANES) {
            UNROLLED for (int i = 0; i < TAP_LANES; i++) sums[i] =
                add_product(sums[i], from[i] - zero_point, tap[i]);
            if (tap == last) break;
        }
        if (--rows == 0) return;
    }
}

OWN_FRAME void sum_pixel(const struct patches *p, const int8_t *x, int32_t *to)
{
    const int8_t *w = p->weights;
    const int32_t *bias = p->bias, *end = bias + p->groups * TAP_LANES;
    for (;; x += TAP_LANES, w += p->weight_group_step) {
        uint32_t sums[TAP_LANES];
        UNROLLED for (int i = 0; i < TAP_LANES; i++) sums[i] = (uint32_t)*bias++;
        sum_group(p, x, w, sums);
        UNROLLED for (int i = 0; i < TAP_LANES; i++) *to++ = (int32_t)sums[i];
        if (bias == end) return;
    }
}

HOT void sum_taps(const struct patches *p)
{
    for (int32_t i = 0; i < p->pixels; i++)
        sum_pixel(p, p->x + i * p->pixel_step, p->sums + i * p->pitch);
}

#endif

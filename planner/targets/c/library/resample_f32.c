#include "resample_f32.h"

int kernel_resample_f32(const struct kernel_resample_f32 *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        const float *x = (const float *)tensors[0] + walk_offset(&at, p->x), *weights = tensors[3];
        float *y = (float *)tensors[1] + walk_offset(&at, p->y);
        const int32_t *positions = tensors[2];
        for (ptrdiff_t i = 0; i < p->outputs; i++, positions += p->taps, weights += p->taps) {
            float sum = positions[0] < 0 ? p->outside : 0;
            for (int32_t tap = 0; positions[0] >= 0 && tap < p->taps; tap++)
                sum += weights[tap] * x[(ptrdiff_t)positions[tap] * p->x[WALK_LAST]];
            y[i * p->y[WALK_LAST]] = sum;
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

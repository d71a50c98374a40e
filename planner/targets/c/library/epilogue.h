/* What a float convolution or matrix product does to each sum before storing it. */
#ifndef KERNELS_EPILOGUE_H
#define KERNELS_EPILOGUE_H

#include "floats.h"

/* clamp(sum * scale + bias + addend). Each of the three may be NULL. */
struct epilogue {
    const float *scale, *bias, *addend;
    float low, high;
};

/* For `count` channels from `channel` on, whose addends start at `offset`, `step` apart. */
INLINE vf epilogue_apply(const struct epilogue *e, vf sum, int32_t channel, int32_t count,
                         ptrdiff_t offset, ptrdiff_t step)
{
    if (e->scale) sum = vf_mul(sum, vf_load(e->scale + channel, count));
    if (e->bias) sum = vf_add(sum, vf_load(e->bias + channel, count));
    if (e->addend) sum = vf_add(sum, vf_load_strided(e->addend + offset, step, count));
    return vf_clamp(sum, e->low, e->high);
}

#endif

/* What a float convolution or matrix product does to each sum before storing it. */
#ifndef KERNELS_EPILOGUE_H
#define KERNELS_EPILOGUE_H

#include "floats.h"

/* clamp(sum * scale + bias + addend), for one vector of channels. */
struct epilogue {
    vf scale, bias, low, high;
};

/* For `count` channels from `channel` on. The scale and the bias may be NULL. */
INLINE struct epilogue epilogue_at(const float *scale, const float *bias, float low, float high,
                                   int32_t channel, int32_t count)
{
    return (struct epilogue){scale ? vf_load(scale + channel, count) : vf_splat(1.0f),
                             bias ? vf_load(bias + channel, count) : vf_splat(0.0f), vf_splat(low),
                             vf_splat(high)};
}

/* The addend may be NULL. Otherwise these channels' values start at `offset`, `step` apart. */
INLINE vf epilogue_apply(const struct epilogue *e, vf sum, const float *addend, ptrdiff_t offset,
                         ptrdiff_t step, int32_t count)
{
    sum = vf_mul_add(sum, e->scale, e->bias);
    if (addend) sum = vf_add(sum, vf_load_strided(addend + offset, step, count));
    return vf_at_most(vf_at_least(sum, e->low), e->high);
}

#endif

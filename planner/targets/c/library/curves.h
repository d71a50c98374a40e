/* Transcendental functions of LANES floats: polynomials when tuned, and otherwise libm's. */
#ifndef KERNELS_CURVES_H
#define KERNELS_CURVES_H

#include "floats.h"

#if LANES > 1

/* 2^n * e^r with |r| <= ln(2) / 2, where seven terms of Taylor's series reach float precision.
 * Results too small to be normal are 0, since arithmetic on subnormal numbers is slow. */
INLINE vf vf_exp(vf x)
{
    vf bounded = vf_clamp(x, -87.0f, 89.0f);
    /* Adding this rounds to a whole number, and leaves n + 126 in the lowest bits. */
    vf rounder = vf_splat(0x1.8p23f + 126);
    vf biased = vf_mul_add(bounded, vf_splat(1.44269504f), rounder), n = vf_sub(biased, rounder);
    vf r = vf_mul_add(n, vf_splat(-0.693359375f), bounded);
    r = vf_mul_add(n, vf_splat(2.12194440e-4f), r);
    vf series = vf_mul_add(r, vf_splat(1.0f / 5040), vf_splat(1.0f / 720));
    series = vf_mul_add(series, r, vf_splat(1.0f / 120));
    series = vf_mul_add(series, r, vf_splat(1.0f / 24));
    series = vf_mul_add(series, r, vf_splat(1.0f / 6));
    series = vf_mul_add(series, r, vf_splat(0.5f));
    series = vf_mul_add(series, r, vf_splat(1.0f));
    series = vf_mul_add(series, r, vf_splat(1.0f));
    /* Twice 2^(n - 1), because 2^128 is not a float. */
    vf result = vf_mul(vf_add(series, series), vf_as_exponent(biased));
    return vf_if_less(x, vf_splat(-87.0f), vf_splat(0.0f), result);
}

/* Abramowitz and Stegun's formula 7.1.26, whose error is at most 1.5e-7. */
INLINE vf vf_erf(vf x)
{
    vf one = vf_splat(1.0f), size = vf_abs(x);
    vf t = vf_div(one, vf_mul_add(size, vf_splat(0.3275911f), one));
    vf series = vf_mul_add(t, vf_splat(-1.061405429f), vf_splat(1.453152027f));
    series = vf_mul_add(series, t, vf_splat(-1.421413741f));
    series = vf_mul_add(series, t, vf_splat(0.284496736f));
    series = vf_mul_add(series, t, vf_splat(-0.254829592f));
    vf bell = vf_exp(vf_mul(size, vf_sub(vf_splat(0.0f), size)));
    return vf_with_sign_of(vf_abs(vf_mul_add(vf_mul(series, t), bell, one)), x);
}

/* Near 0 the exponential form cancels, so Taylor's series takes over. */
INLINE vf vf_tanh(vf x)
{
    vf one = vf_splat(1.0f), size = vf_abs(x), square = vf_mul(x, x);
    vf decay = vf_exp(vf_mul(size, vf_splat(-2.0f)));
    vf large = vf_with_sign_of(vf_div(vf_sub(one, decay), vf_add(one, decay)), x);
    vf series = vf_mul_add(square, vf_splat(-17.0f / 315), vf_splat(2.0f / 15));
    series = vf_mul_add(series, square, vf_splat(-1.0f / 3));
    return vf_if_less(size, vf_splat(0.2f), vf_mul_add(vf_mul(series, square), x, x), large);
}

#else

INLINE vf vf_exp(vf x) { return expf(x); }
INLINE vf vf_erf(vf x) { return erff(x); }
INLINE vf vf_tanh(vf x) { return tanhf(x); }

#endif

INLINE vf vf_sigmoid(vf x)
{
    vf one = vf_splat(1.0f);
    return vf_div(one, vf_add(one, vf_exp(vf_sub(vf_splat(0.0f), x))));
}

/* For the rare functions, which libm computes one lane at a time. */
INLINE vf vf_each(float (*function)(float), vf x)
{
    float lanes[LANES];
    memcpy(lanes, &x, sizeof x);
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = function(lanes[lane]);
    return vf_load(lanes, LANES);
}

INLINE vf vf_each_pair(float (*function)(float, float), vf a, vf b)
{
    float firsts[LANES], seconds[LANES];
    memcpy(firsts, &a, sizeof a);
    memcpy(seconds, &b, sizeof b);
    for (int lane = 0; lane < LANES; lane++) firsts[lane] = function(firsts[lane], seconds[lane]);
    return vf_load(firsts, LANES);
}

#endif

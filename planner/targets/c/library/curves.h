/* Transcendental functions of LANES floats: polynomials when tuned, and otherwise libm's. */
#ifndef KERNELS_CURVES_H
#define KERNELS_CURVES_H

#include "floats.h"

#if KERNELS_AVX2

INLINE vf vf_power_of_two(__m256i exponent)
{
    return _mm256_castsi256_ps(
        _mm256_slli_epi32(_mm256_add_epi32(exponent, _mm256_set1_epi32(127)), 23));
}

INLINE vf vf_with_sign_of(vf magnitude, vf x)
{
    return _mm256_or_ps(magnitude, _mm256_and_ps(x, vf_splat(-0.0f)));
}

/* 2^n * e^r with |r| <= ln(2) / 2, where seven terms of Taylor's series reach float precision.
 * Results too small to be normal are 0, since arithmetic on subnormal numbers is slow. */
INLINE vf vf_exp(vf x)
{
    vf bounded = vf_clamp(x, -87.0f, 89.0f);
    __m256i whole = _mm256_cvtps_epi32(vf_mul(bounded, vf_splat(1.44269504f)));
    vf n = _mm256_cvtepi32_ps(whole);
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
    vf half_scale = vf_power_of_two(_mm256_sub_epi32(whole, _mm256_set1_epi32(1)));
    vf result = vf_mul(vf_add(series, series), half_scale);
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

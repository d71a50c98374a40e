/* floats.h with Helium, which takes subnormal numbers for 0 and has no division. */
#ifndef KERNELS_HELIUM_VF_H
#define KERNELS_HELIUM_VF_H

#include <arm_mve.h>

#define LANES 4
#define VECTOR_REGISTERS 8

typedef float32x4_t vf;

INLINE vf vf_splat(float x) { return vdupq_n_f32(x); }
INLINE vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
INLINE vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
INLINE vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
INLINE vf vf_mul_add(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vf vf_scale_add(vf a, float b, vf c) { return vfmaq_n_f32(c, a, b); }
INLINE vf vf_abs(vf x) { return vabsq_f32(x); }
INLINE vf vf_div(vf a, vf b) { return (vf){a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]}; }
INLINE vf vf_sqrt(vf x) { return (vf){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
INLINE float vf_total(vf x) { return (x[0] + x[1]) + (x[2] + x[3]); }
INLINE float vf_largest(vf x) { return vmaxnmvq_f32(-INFINITY, x); }

/* Helium's "less than" also holds for a NaN, and its minimum and maximum drop one. */
INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise)
{
    return vpselq_f32(then, otherwise, vcmpgtq_f32(b, a));
}

INLINE vf vf_at_least(vf x, vf low) { return vf_if_less(x, low, low, x); }
INLINE vf vf_at_most(vf x, vf high) { return vf_if_less(high, x, high, x); }

INLINE vf vf_if_nan(vf x, vf then, vf otherwise)
{
    uint32x4_t size = vshlq_n_u32(vreinterpretq_u32_f32(x), 1);
    return vpselq_f32(then, otherwise, vcmphiq_n_u32(size, 0xFF000000u));
}

INLINE vf vf_first(vf x, int32_t count, vf rest)
{
    return count >= LANES ? x : vpselq_f32(x, rest, vctp32q((uint32_t)count));
}

INLINE vf vf_load(const float *from, int32_t count)
{
    return count >= LANES ? vldrwq_f32(from) : vldrwq_z_f32(from, vctp32q((uint32_t)count));
}

INLINE vf vf_load_strided(const float *from, ptrdiff_t stride, int32_t count)
{
    if (stride == 1) return vf_load(from, count);
    if (stride == 0) return vf_splat(*from);
    return (vf){from[0], count > 1 ? from[stride] : 0, count > 2 ? from[2 * stride] : 0,
                count > 3 ? from[3 * stride] : 0};
}

INLINE void vf_store(float *to, ptrdiff_t stride, vf x, int32_t count)
{
    if (stride == 1 && count >= LANES) {
        vstrwq_f32(to, x);
        return;
    }
    to[0] = x[0];
    if (count > 1) to[stride] = x[1];
    if (count > 2) to[2 * stride] = x[2];
    if (count > 3) to[3 * stride] = x[3];
}

INLINE vf vf_as_exponent(vf x)
{
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23));
}

INLINE vf vf_with_sign_of(vf magnitude, vf x)
{
    uint32x4_t sign = vreinterpretq_u32_f32(x);
    uint32x4_t rest = vshlq_n_u32(vreinterpretq_u32_f32(magnitude), 1);
    return vreinterpretq_f32_u32(vsriq_n_u32(sign, rest, 1));
}

/* Lane by lane, since QEMU 7.2 gets the vector conversion wrong, which so can't be tested. */
INLINE vf vf_from_f16(const uint16_t *from)
{
    vf halves = vreinterpretq_f32_u32(vldrhq_u32(from));
    float lanes[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++)
        __asm__("vcvtb.f32.f16 %0, %1" : "=t"(lanes[lane]) : "t"(halves[lane]));
    return (vf){lanes[0], lanes[1], lanes[2], lanes[3]};
}

INLINE vf vf_from_s8(const int8_t *from) { return vcvtq_f32_s32(vldrbq_s32(from)); }
INLINE vf vf_from_u8(const uint8_t *from) { return vcvtq_f32_u32(vldrbq_u32(from)); }

INLINE vf vf_from_u4(const uint8_t *bytes, size_t first)
{
    const int32x4_t places = {28, 24, 20, 16};
    uint16_t half;
    memcpy(&half, bytes + first / 2, sizeof half);
    return vcvtq_f32_u32(vshrq_n_u32(vshlq_u32(vdupq_n_u32(half), places), 28));
}

#endif

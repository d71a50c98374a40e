/* floats.h with the NEON of 64-bit Arm. */
#ifndef KERNELS_NEON_VF_H
#define KERNELS_NEON_VF_H

#include <arm_neon.h>

#define LANES 4
#define VECTOR_REGISTERS 32

typedef float32x4_t vf;

INLINE vf vf_splat(float x) { return vdupq_n_f32(x); }
INLINE vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
INLINE vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
INLINE vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
INLINE vf vf_div(vf a, vf b) { return vdivq_f32(a, b); }
INLINE vf vf_mul_add(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vf vf_scale_add(vf a, float b, vf c) { return vfmaq_n_f32(c, a, b); }
INLINE vf vf_sqrt(vf x) { return vsqrtq_f32(x); }
INLINE vf vf_abs(vf x) { return vabsq_f32(x); }
INLINE vf vf_at_least(vf x, vf low) { return vmaxq_f32(x, low); }
INLINE vf vf_at_most(vf x, vf high) { return vminq_f32(x, high); }
INLINE float vf_total(vf x) { return vaddvq_f32(x); }
INLINE float vf_largest(vf x) { return vmaxvq_f32(x); }

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise)
{
    return vbslq_f32(vcltq_f32(a, b), then, otherwise);
}

INLINE vf vf_if_nan(vf x, vf then, vf otherwise)
{
    return vbslq_f32(vceqq_f32(x, x), otherwise, then);
}

INLINE vf vf_first(vf x, int32_t count, vf rest)
{
    const int32x4_t lanes = {0, 1, 2, 3};
    return count >= LANES ? x : vbslq_f32(vcltq_s32(lanes, vdupq_n_s32(count)), x, rest);
}

INLINE vf vf_load_strided(const float *from, ptrdiff_t stride, int32_t count)
{
    if (stride == 1 && count >= LANES) return vld1q_f32(from);
    if (stride == 0) return vf_splat(*from);
    vf x = vld1q_lane_f32(from, vf_splat(0.0f), 0);
    if (count > 1) x = vld1q_lane_f32(from + stride, x, 1);
    if (count > 2) x = vld1q_lane_f32(from + 2 * stride, x, 2);
    if (count > 3) x = vld1q_lane_f32(from + 3 * stride, x, 3);
    return x;
}

INLINE vf vf_load(const float *from, int32_t count) { return vf_load_strided(from, 1, count); }

INLINE void vf_store(float *to, ptrdiff_t stride, vf x, int32_t count)
{
    if (stride == 1 && count >= LANES) {
        vst1q_f32(to, x);
        return;
    }
    vst1q_lane_f32(to, x, 0);
    if (count > 1) vst1q_lane_f32(to + stride, x, 1);
    if (count > 2) vst1q_lane_f32(to + 2 * stride, x, 2);
    if (count > 3) vst1q_lane_f32(to + 3 * stride, x, 3);
}

INLINE vf vf_as_exponent(vf x)
{
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23));
}

INLINE vf vf_with_sign_of(vf magnitude, vf x)
{
    return vbslq_f32(vdupq_n_u32(0x80000000u), x, magnitude);
}

INLINE vf vf_from_f16(const uint16_t *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE vf vf_from_s8(const int8_t *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    int16x8_t halves = vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(halves)));
}

INLINE vf vf_from_u8(const uint8_t *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    uint16x8_t halves = vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(word)));
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(halves)));
}

INLINE vf vf_from_u4(const uint8_t *bytes, size_t first)
{
    const int32x4_t places = {0, -4, -8, -12};
    uint16_t half;
    memcpy(&half, bytes + first / 2, sizeof half);
    return vcvtq_f32_u32(vandq_u32(vshlq_u32(vdupq_n_u32(half), places), vdupq_n_u32(15)));
}

#endif

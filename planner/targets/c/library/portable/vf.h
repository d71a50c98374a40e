/* floats.h in plain C, one float at a time. */
#ifndef KERNELS_PORTABLE_VF_H
#define KERNELS_PORTABLE_VF_H

#define LANES 1
#define VECTOR_REGISTERS 16

typedef float vf;

INLINE vf vf_load(const float *from, int32_t count) { return (void)count, *from; }
INLINE vf vf_splat(float x) { return x; }
INLINE vf vf_add(vf a, vf b) { return a + b; }
INLINE vf vf_sub(vf a, vf b) { return a - b; }
INLINE vf vf_mul(vf a, vf b) { return a * b; }
INLINE vf vf_div(vf a, vf b) { return a / b; }
INLINE vf vf_mul_add(vf a, vf b, vf c) { return a * b + c; }
INLINE vf vf_scale_add(vf a, float b, vf c) { return a * b + c; }
INLINE vf vf_sqrt(vf x) { return sqrtf(x); }
INLINE vf vf_abs(vf x) { return fabsf(x); }
INLINE vf vf_at_least(vf x, vf low) { return low > x ? low : x; }
INLINE vf vf_at_most(vf x, vf high) { return high < x ? high : x; }
INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) { return a < b ? then : otherwise; }
INLINE vf vf_if_nan(vf x, vf then, vf otherwise) { return isnan(x) ? then : otherwise; }
INLINE vf vf_first(vf x, int32_t count, vf rest) { return count > 0 ? x : rest; }
INLINE float vf_total(vf x) { return x; }
INLINE float vf_largest(vf x) { return x; }

INLINE vf vf_load_strided(const float *from, ptrdiff_t stride, int32_t count)
{
    return (void)stride, vf_load(from, count);
}

INLINE void vf_store(float *to, ptrdiff_t stride, vf x, int32_t count)
{
    (void)stride, (void)count, *to = x;
}

INLINE vf vf_from_f16(const uint16_t *from) { return half_to_float(*from); }
INLINE vf vf_from_s8(const int8_t *from) { return (float)*from; }
INLINE vf vf_from_u8(const uint8_t *from) { return (float)*from; }
INLINE vf vf_from_u4(const uint8_t *bytes, size_t first) { return (float)nibble(bytes, first); }

#endif

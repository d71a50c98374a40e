/* channels_s8.h with the NEON of 64-bit Arm, and its dot products if the processor has them. */
#ifndef KERNELS_NEON_BLOCK_S8_H
#define KERNELS_NEON_BLOCK_S8_H

#include <arm_neon.h>

#define INTEGER_LANES 4

typedef int32x4_t vi;

/* Through unsigned lanes, since sums may wrap. */
#define WRAPPING(operation, a, b)                                                                  \
    vreinterpretq_s32_u32(operation(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b)))

INLINE vi vi_load(const int32_t *from) { return vld1q_s32(from); }
INLINE vi vi_splat(int32_t x) { return vdupq_n_s32(x); }
INLINE vi vi_add(vi a, vi b) { return WRAPPING(vaddq_u32, a, b); }
INLINE vi vi_sub(vi a, vi b) { return WRAPPING(vsubq_u32, a, b); }
INLINE vi vi_mul(vi a, vi b) { return WRAPPING(vmulq_u32, a, b); }
INLINE vi vi_shift_left(vi x, vi bits) { return vshlq_s32(x, bits); }

INLINE vi vi_from_s8(const int8_t *from)
{
    int32_t quad;
    memcpy(&quad, from, sizeof quad);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(quad)))));
}

/* The shift rounds halves up, so what is negative is first made one less. */
INLINE vi shifted_right(vi high, vi shifts)
{
    return vrshlq_s32(vsraq_n_s32(high, vandq_s32(high, shifts), 31), shifts);
}

/* `multiplied`, in each lane. */
INLINE vi vi_multiplied(vi x, vi values, vi shifts)
{
    x = vi_shift_left(x, vmaxq_s32(shifts, vi_splat(0)));
    return shifted_right(vqrdmulhq_s32(x, values), vminq_s32(shifts, vi_splat(0)));
}

INLINE vi scaled(vi x, vi values, vi shifts, int rounding)
{
    if (rounding == ROUND_FIXED) return vi_multiplied(x, values, shifts);
    if (rounding == ROUND_SMALL) return shifted_right(vqrdmulhq_s32(x, values), shifts);
    vi bits = vsraq_n_s32(vshlq_n_s32(vi_add(shifts, vi_splat(125)), 23), values, 7);
    return vcvtnq_s32_f32(vmulq_f32(vcvtq_f32_s32(x), vreinterpretq_f32_s32(bits)));
}

struct block {
    vi of[BLOCK / INTEGER_LANES];
};

INLINE int16x8_t with_zero_point(vi first, vi second, int32_t zero_point, int rounding)
{
    if (rounding != ROUND_FIXED)
        return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(first), second),
                          vdupq_n_s16((int16_t)zero_point));
    return vqmovn_high_s32(vqmovn_s32(vi_add(first, vi_splat(zero_point))),
                           vi_add(second, vi_splat(zero_point)));
}

/* Adds the zero point to the results of `scaled`, and clamps them. */
INLINE void store_block(int8_t *to, struct block values, const struct range_s8 *range,
                        int32_t count, int width, int rounding)
{
    int16x8_t low = with_zero_point(values.of[0], values.of[1], range->zero_point, rounding);
    int16x8_t high =
        width > 8 ? with_zero_point(values.of[2], values.of[3], range->zero_point, rounding) : low;
    int8x16_t bytes = vqmovn_high_s16(vqmovn_s16(low), high);
    bytes = vminq_s8(vmaxq_s8(bytes, vdupq_n_s8((int8_t)range->low)),
                     vdupq_n_s8((int8_t)range->high));
    if (count >= BLOCK) {
        vst1q_s8(to, bytes);
        return;
    }
    if (count >= 8) {
        vst1_s8(to, vget_low_s8(bytes));
        to += 8, count -= 8, bytes = vextq_s8(bytes, bytes, 8);
    }
    for (; count > 0; count--, bytes = vextq_s8(bytes, bytes, 1)) vst1q_lane_s8(to++, bytes, 0);
}

typedef int8_t input;

INLINE void copy_inputs(input *to, const int8_t *from, int32_t count)
{
    int32_t i = 0;
    do vst1q_s8(to + i, vld1q_s8(from + i));
    while ((i += BLOCK) < count);
}

INLINE void fill_inputs(input *to, int32_t value, int32_t count)
{
    for (int32_t i = 0; i < count; i += BLOCK) vst1q_s8(to + i, vdupq_n_s8((int8_t)value));
}

#ifdef __ARM_FEATURE_DOTPROD

/* A dot product takes two pairs, so the last may meet weights that are not this window's. */
INLINE void end_inputs(input *end) { memset(end, 0, 4); }

INLINE void multiply_windows(struct block sums[], const input *x, ptrdiff_t stride, int32_t depth,
                             const int8_t *weights, int32_t count, int pixels, int width)
{
    for (const input *end = x + depth; x < end; x += 4, weights += 4 * count) {
        int8x16_t w[4];
        UNROLL for (int v = 0; v < width / 4; v += 2) {
            int16x8_t first = vreinterpretq_s16_s8(vld1q_s8(weights + 8 * v));
            int16x8_t second = vreinterpretq_s16_s8(vld1q_s8(weights + 2 * count + 8 * v));
            w[v] = vreinterpretq_s8_s16(vzip1q_s16(first, second));
            w[v + 1] = vreinterpretq_s8_s16(vzip2q_s16(first, second));
        }
        UNROLL for (int i = 0; i < pixels; i++) {
            int8x8_t quads = vld1_s8(x + i * stride);
            UNROLL for (int v = 0; v < width / 4; v++)
                sums[i].of[v] = vdotq_lane_s32(sums[i].of[v], w[v], quads, 0);
        }
    }
}

#else

INLINE void end_inputs(input *end) { (void)end; }

INLINE void multiply_windows(struct block sums[], const input *x, ptrdiff_t stride, int32_t depth,
                             const int8_t *weights, int32_t count, int pixels, int width)
{
    for (const input *end = x + depth; x < end; x += 2, weights += 2 * count) {
        UNROLL for (int i = 0; i < pixels; i++) {
            int16_t pair;
            memcpy(&pair, x + i * stride, sizeof pair);
            int8x16_t pairs = vreinterpretq_s8_s16(vdupq_n_s16(pair));
            UNROLL for (int v = 0; v < width / 4; v += 2) {
                int8x16_t w = vld1q_s8(weights + 8 * v);
                vi *of = &sums[i].of[v];
                of[0] = vpadalq_s16(of[0], vmull_s8(vget_low_s8(w), vget_low_s8(pairs)));
                of[1] = vpadalq_s16(of[1], vmull_high_s8(w, pairs));
            }
        }
    }
}

#endif

struct tap_sums {
    vi of[4];
};

INLINE struct tap_sums no_taps(void)
{
    return (struct tap_sums){{vi_splat(0), vi_splat(0), vi_splat(0), vi_splat(0)}};
}

INLINE void add_tap(struct tap_sums *sums, const int8_t *x, int32_t x_zero_point,
                    const int8_t *weights, int32_t weight_zero_point, int width)
{
    UNROLL for (int v = 0; v < width / 4; v += 2) {
        int16x8_t values = vsubl_s8(vld1_s8(x + 4 * v), vdup_n_s8((int8_t)x_zero_point));
        int16x8_t w = vsubl_s8(vld1_s8(weights + 4 * v), vdup_n_s8((int8_t)weight_zero_point));
        sums->of[v] = vmlal_s16(sums->of[v], vget_low_s16(values), vget_low_s16(w));
        sums->of[v + 1] = vmlal_high_s16(sums->of[v + 1], values, w);
    }
}

INLINE void add_tap_sums(struct block *block, const struct tap_sums *sums, int width)
{
    UNROLL for (int v = 0; v < width / 4; v++)
        block->of[v] = vi_add(block->of[v], sums->of[v]);
}

#endif

/* The weights of the float products, as they are stored.
 *
 * A kernel that includes this is compiled once for each way of storing them that a model uses. The
 * copy for narrow weights has a name such as conv_f32_with_s8, and starts by defining WITH_S8. */
#ifndef KERNELS_CODES_H
#define KERNELS_CODES_H

#include "blocks.h"
#include "floats.h"

#if defined(WITH_F16)
typedef uint16_t code;
INLINE float code_at(const code *codes, size_t i) { return half_to_float(codes[i]); }
INLINE vf whole_codes(const code *codes, size_t i) { return vf_from_f16(codes + i); }
#elif defined(WITH_S8)
typedef int8_t code;
INLINE float code_at(const code *codes, size_t i) { return (float)codes[i]; }
INLINE vf whole_codes(const code *codes, size_t i) { return vf_from_s8(codes + i); }
#elif defined(WITH_U8)
typedef uint8_t code;
INLINE float code_at(const code *codes, size_t i) { return (float)codes[i]; }
INLINE vf whole_codes(const code *codes, size_t i) { return vf_from_u8(codes + i); }
#elif defined(WITH_U4)
typedef uint8_t code; /* two of them, the first in the low bits */
INLINE float code_at(const code *codes, size_t i) { return (float)nibble(codes, i); }
INLINE vf whole_codes(const code *codes, size_t i) { return vf_from_u4(codes, i); }
#else
typedef float code;
INLINE float code_at(const code *codes, size_t i) { return codes[i]; }
#define CODES_ARE_FLOAT32
#endif

#if defined(WITH_S8) || defined(WITH_U8) || defined(WITH_U4)
#define CODES_ARE_INTEGERS 1
#else
#define CODES_ARE_INTEGERS 0
#endif

/* Up to `count` codes from the one at index `first`. The other lanes are 0. */
#ifdef CODES_ARE_FLOAT32
INLINE vf load_codes(const code *codes, size_t first, int32_t count)
{
    return vf_load(codes + first, count);
}
#else
OWN_FRAME vf last_codes(const code *codes, size_t first, int32_t count)
{
    float lanes[LANES] = {0};
    for (int32_t lane = 0; lane < count; lane++) lanes[lane] = code_at(codes, first + (size_t)lane);
    return vf_load(lanes, LANES);
}

INLINE vf load_codes(const code *codes, size_t first, int32_t count)
{
    if (LANES == 1 || count >= LANES) return whole_codes(codes, first);
    return last_codes(codes, first, count);
}
#endif

/* The zero points of `count` channels: from their table, or `zero` if that is NULL. */
INLINE vf channel_zeros(const code *zeros, int32_t zero, int32_t channel, int32_t count)
{
    return CODES_ARE_INTEGERS && zeros ? load_codes(zeros, (size_t)channel, count)
                                       : vf_splat((float)zero);
}

INLINE vf centred(vf codes, vf zeros) { return CODES_ARE_INTEGERS ? vf_sub(codes, zeros) : codes; }

/* weight = code * scale + offset */
struct block {
    vf scale, offset;
};

/* One row's part of each table. Either may be NULL. */
struct row_blocks {
    const float *scales;
    const code *zeros;
};

INLINE struct row_blocks blocks_of_row(const struct blocks *p, const float *scales,
                                       const code *zeros, ptrdiff_t row)
{
    return (struct row_blocks){scales ? scales + row * p->scale_step : NULL,
                               zeros ? zeros + row * p->zero_step : NULL};
}

INLINE struct block block_at(const struct blocks *p, const struct row_blocks *row, ptrdiff_t index)
{
    vf scale = row->scales ? vf_splat(row->scales[index]) : vf_splat(1.0f);
    vf zero = row->zeros ? vf_splat(-(float)row->zeros[index]) : vf_splat(-(float)p->zero);
    return (struct block){scale, vf_mul(zero, scale)};
}

INLINE vf in_block(vf codes, const struct block *block)
{
    return CODES_ARE_INTEGERS ? vf_mul_add(codes, block->scale, block->offset) : codes;
}

#endif

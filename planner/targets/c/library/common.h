/* What every kernel shares.
 *
 * A kernel takes a constant descriptor and its tensors' addresses, and returns 0 on success. An
 * absent tensor is NULL. Strides count elements. Kernels keep nothing between calls.
 *
 * The tuned paths are chosen by the compiler's own flags. Define KERNELS_PORTABLE to refuse them.
 * Every path reads and writes in an order that the plan's overlaps allow.
 */
#ifndef KERNELS_COMMON_H
#define KERNELS_COMMON_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Without optimisation every vector gets a slot of its own, and the frames would pass 1 KiB. */
#if defined(__AVX2__) && defined(__FMA__) && defined(__OPTIMIZE__) && !defined(KERNELS_PORTABLE)
#define KERNELS_AVX2 1
#else
#define KERNELS_AVX2 0
#endif

#if defined(__aarch64__) && defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN) &&                   \
    defined(__OPTIMIZE__) && !defined(KERNELS_PORTABLE)
#define KERNELS_NEON 1
#else
#define KERNELS_NEON 0
#endif

#if defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE & 2 && !defined(__ARM_BIG_ENDIAN) &&           \
    defined(__OPTIMIZE__) && !defined(KERNELS_PORTABLE)
#define KERNELS_HELIUM_FLOAT 1
#else
#define KERNELS_HELIUM_FLOAT 0
#endif

/* GCC has had the intrinsics since version 10. */
#if defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN) && !defined(KERNELS_PORTABLE) &&   \
    (defined(__clang__) || __GNUC__ >= 10)
#define KERNELS_ARM_DSP 1
#else
#define KERNELS_ARM_DSP 0
#endif

/* INLINE and UNROLL keep a tile's sums in registers. OWN_FRAME keeps each stack frame small. */
#if (defined(__clang__) || __GNUC__ >= 8) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#else
#define INLINE static inline
#define UNROLL
#endif
#if defined(__GNUC__)
#define OWN_FRAME static __attribute__((noinline))
#else
#define OWN_FRAME static
#endif

INLINE int32_t min_i32(int32_t a, int32_t b) { return a < b ? a : b; }
INLINE int32_t max_i32(int32_t a, int32_t b) { return a > b ? a : b; }

INLINE int32_t clamp_i32(int32_t x, int32_t low, int32_t high)
{
    return min_i32(max_i32(x, low), high);
}

#endif

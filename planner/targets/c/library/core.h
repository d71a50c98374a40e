/* What the kernels for 32-bit cores share.
 *
 * Their inner loops are in headers of which each instruction set's folder has its own: multiply.h,
 * taps.h, results.h and runs.h. If the compiler's flags lack the instructions, each falls back to
 * plain C on the same weights, so an export also runs on a workstation. */
#ifndef KERNELS_CORE_H
#define KERNELS_CORE_H

#include "common.h"

#if defined(__GNUC__) && defined(__thumb2__) && !defined(__ARM_BIG_ENDIAN) &&                      \
    !defined(KERNELS_PORTABLE)
#define HAS_THUMB2 1
#else
#define HAS_THUMB2 0
#endif

#if defined(__GNUC__) && defined(__thumb__) && !defined(__thumb2__) && !defined(KERNELS_PORTABLE)
#define HAS_THUMB1 1
#else
#define HAS_THUMB1 0
#endif

#if HAS_THUMB2 && defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_UNALIGNED)
#define HAS_DSP 1
#else
#define HAS_DSP 0
#endif

#if HAS_THUMB2 && defined(__ARM_FEATURE_MVE)
#define HAS_HELIUM 1
#else
#define HAS_HELIUM 0
#endif

/* Unlike INLINE, these hold with -Os too: the code is small, and nearly all the time is in it. */
#if (defined(__clang__) || __GNUC__ >= 8) && defined(__OPTIMIZE__)
#define HOT static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#else
#define HOT static inline
#define UNROLLED
#endif

/* A function that is all assembly, and so can use every register whatever the compiler's flags. */
#define ASSEMBLY static __attribute__((naked, noinline, no_instrument_function))
#define PASSED __attribute__((unused))

/* Compilers make one instruction of each, on a core that allows any alignment. */
#if defined(__GNUC__)
#define COPY_BYTES __builtin_memcpy /* even with -fno-builtin */
#else
#define COPY_BYTES memcpy
#endif

/* Sums are unsigned so that they wrap. A compiler that may regroup them, or load far ahead, runs
 * out of registers. */
HOT uint32_t add_product(uint32_t sum, int32_t a, int32_t b)
{
    sum += (uint32_t)(a * b);
#if defined(__GNUC__)
    __asm__ volatile("" : "+r"(sum) : : "memory");
#endif
    return sum;
}

HOT uint32_t load_word(const void *from)
{
    uint32_t word;
    COPY_BYTES(&word, from, sizeof word);
    return word;
}

HOT void store_word(void *to, uint32_t word) { COPY_BYTES(to, &word, sizeof word); }

#endif

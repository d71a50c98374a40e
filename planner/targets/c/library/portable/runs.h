/* Copying and filling runs of bytes, in ascending order. No run is empty, and no byte outside one
 * is touched. */
#ifndef KERNELS_PORTABLE_RUNS_H
#define KERNELS_PORTABLE_RUNS_H

#include "core.h"

#if defined(__ARM_FEATURE_UNALIGNED) || !defined(__GNUC__)
#define TAKES_WORDS(addresses) 1
#define ALIGNED(address) (address)
#else
#define TAKES_WORDS(addresses) ((addresses) % 4 == 0)
#define ALIGNED(address) __builtin_assume_aligned(address, 4)
#endif

HOT void copy_span(void *to, const void *from, int32_t bytes)
{
    uint8_t *y = to, *end = y + bytes;
    const uint8_t *x = from;
    if (bytes >= 4 && TAKES_WORDS((uintptr_t)to | (uintptr_t)from | (uint32_t)bytes)) {
        /* The first word may overlap the second. */
        int32_t first = (bytes - 1) % 4 + 1;
        store_word(ALIGNED(y), load_word(ALIGNED(x)));
        for (x += first, y += first; y != end; x += 4, y += 4)
            store_word(ALIGNED(y), load_word(ALIGNED(x)));
    } else {
        /* Or the compiler would call memcpy, which takes longer to start than this to finish. */
        while (y != end) *y++ = *(const volatile uint8_t *)x++;
    }
}

/* This one may also move a run down over itself. */
HOT void move_span(void *to, const void *from, int32_t bytes)
{
    uint8_t *y = to;
    const uint8_t *x = from;
#if defined(__GNUC__)
    /* Arm loads four aligned words with one instruction. */
    struct __attribute__((may_alias)) words {
        uint32_t each[4];
    };
    if (((uintptr_t)to | (uintptr_t)from) % 4 == 0) {
        for (uint8_t *end = y + (bytes & -16); y != end; x += 16, y += 16) {
            struct words moved = *(const struct words *)(const void *)x;
            *(struct words *)(void *)y = moved;
        }
        bytes &= 15;
    }
#endif
    if (TAKES_WORDS((uintptr_t)to | (uintptr_t)from))
        for (; bytes >= 4; bytes -= 4, x += 4, y += 4)
            store_word(ALIGNED(y), load_word(ALIGNED(x)));
    while (bytes--) *y++ = *(const volatile uint8_t *)x++;
}

/* The pattern is four bytes. */
HOT void fill_span(void *to, uint32_t pattern, int32_t bytes)
{
    uint8_t *y = to, *end = y + bytes;
    if (TAKES_WORDS((uintptr_t)to))
        for (; end - y >= 4; y += 4) store_word(ALIGNED(y), pattern);
    for (; y != end; y++)
        *(volatile uint8_t *)y = (uint8_t)pattern, pattern = pattern >> 8 | pattern << 24;
}

#endif

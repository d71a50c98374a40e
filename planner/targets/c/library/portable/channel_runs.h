/* channel_runs.h in plain C, which compilers vectorise. */
#ifndef KERNELS_PORTABLE_CHANNEL_RUNS_H
#define KERNELS_PORTABLE_CHANNEL_RUNS_H

#include "common.h"

/* Totals are unsigned so that they wrap. */
INLINE void add_channels(uint32_t *restrict totals, const int8_t *restrict x, int32_t count)
{
    const int8_t *end = x + count;
    do *totals++ += (uint32_t)*x;
    while (++x != end);
}

INLINE void keep_largest(int8_t *restrict largest, const int8_t *restrict x, int32_t count)
{
    const int8_t *end = x + count;
    do *largest = *x > *largest ? *x : *largest;
    while (largest++, ++x != end);
}

#endif

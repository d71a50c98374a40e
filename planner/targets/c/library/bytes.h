/* Moves and sets bytes. The small C libraries of 32-bit cores do that one byte at a time. */
#ifndef KERNELS_BYTES_H
#define KERNELS_BYTES_H

#include "common.h"

#if UINTPTR_MAX > UINT32_MAX

INLINE void move_bytes(void *to, const void *from, size_t count) { memmove(to, from, count); }
INLINE void set_bytes(void *to, uint8_t value, size_t count) { memset(to, value, count); }

#else
#include "runs.h"

HOT void move_bytes(void *to, const void *from, size_t count)
{
    /* Moving up within a run must go backwards. */
    if ((uintptr_t)to - (uintptr_t)from < count) memmove(to, from, count);
    else if (count) move_span(to, from, (int32_t)count);
}

HOT void set_bytes(void *to, uint8_t value, size_t count)
{
    if (count) fill_span(to, value * 0x01010101u, (int32_t)count);
}

#endif
#endif

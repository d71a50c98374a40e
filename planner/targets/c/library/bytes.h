/* Moving and setting bytes, which the C library does well on anything but a microcontroller. */
#ifndef KERNELS_BYTES_H
#define KERNELS_BYTES_H

#include "common.h"

INLINE void move_bytes(void *to, const void *from, size_t count) { memmove(to, from, count); }
INLINE void set_bytes(void *to, uint8_t value, size_t count) { memset(to, value, count); }

#endif

/* The windows of a tile, for a multiply.h that reads them as they are. */
#ifndef KERNELS_POINTED_H
#define KERNELS_POINTED_H

#include "tile.h"

#define WIDENS 0

struct buffers {
    int32_t sums[SUMS];
    value gathered[TILE_PIXELS][TILE_DEPTH / sizeof(value)];
};

HOT void use_buffers(struct tile *tile, struct buffers *buffers) { tile->sums = buffers->sums; }

/* Where to gather a part of one pixel's window, if it can't be read where it is. */
HOT value *gather_buffer(struct buffers *buffers, int32_t pixel, int is_first_part)
{
    return (void)is_first_part, buffers->gathered[pixel];
}

HOT void take_window(struct tile *tile, int32_t pixel, const value *x) { tile->x[pixel] = x; }

HOT int32_t window_value(const struct tile *tile, int32_t pixel, int32_t index)
{
    return tile->x[pixel][index];
}

#endif

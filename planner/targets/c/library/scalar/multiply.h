/* Multiplies a tile in plain C, for tile.h. Two filters' weights take turns, and each four of a
 * filter are in the order 0, 2, 1, 3 that Arm's DSP extension widens them in. */
#ifndef KERNELS_SCALAR_MULTIPLY_H
#define KERNELS_SCALAR_MULTIPLY_H

#include "tile.h"

#ifndef TILE_FILTERS
#define TILE_FILTERS 32
#define TILE_DEPTH 96
#define TILE_PART 96
#define DEPTH_STEP 4
#endif
#define PAIRS_INTERLEAVE 1

#include "pointed.h"

/* Keeps the compiler from loading so far ahead that the sums leave the registers. */
#if defined(__GNUC__)
#define IN_ORDER __asm__ volatile("" ::: "memory")
#else
#define IN_ORDER
#endif

/* For `pixels` from `first` on, which is a constant in each copy of this. */
HOT void multiply_pair(const struct tile *tile, int32_t filter, int32_t first, int pixels)
{
    const int8_t *w = tile->weights + filter * tile->filter_bytes;
    const int8_t *end = w + 2 * ((tile->depth + 3) & -4);
    int32_t *to = tile->sums + first * TILE_FILTERS + filter;
    const value *x[TILE_PIXELS];
    uint32_t sums[TILE_PIXELS][2];
    UNROLLED for (int i = 0; i < pixels; i++) {
        const int32_t *from = tile->bias ? tile->bias + filter : to + i * TILE_FILTERS;
        x[i] = tile->x[first + i], sums[i][0] = (uint32_t)from[0], sums[i][1] = (uint32_t)from[1];
    }
    do {
        UNROLLED for (int k = 0; k < 4; k++) {
            int32_t a = w[k % 2 * 4 + k / 2 * 2], b = w[k % 2 * 4 + k / 2 * 2 + 1];
            UNROLLED for (int i = 0; i < pixels; i++) {
                int32_t input = x[i][k];
                sums[i][0] += (uint32_t)(input * a), sums[i][1] += (uint32_t)(input * b);
                IN_ORDER;
            }
        }
        UNROLLED for (int i = 0; i < pixels; i++)
            x[i] += 4;
    } while ((w += 8) != end);
    UNROLLED for (int i = 0; i < pixels; i++)
        to[i * TILE_FILTERS] = (int32_t)sums[i][0], to[i * TILE_FILTERS + 1] = (int32_t)sums[i][1];
}

OWN_FRAME void multiply(const struct tile *tile)
{
    for (int32_t filter = 0; filter < 2 * tile->pairs; filter += 2) {
        if (tile->pixels == 3) multiply_pair(tile, filter, 0, 3);
        else if (tile->pixels == 2) multiply_pair(tile, filter, 0, 2);
        else multiply_pair(tile, filter, 0, 1);
    }
}

#endif

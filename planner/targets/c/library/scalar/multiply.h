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

#if HAS_THUMB1 && VALUE_BITS == 8
#include "scalar/thumb1.h"
#else

/* `pixels` is a constant in each copy of this. */
HOT void multiply_pair(const struct tile *tile, int32_t filter, int pixels)
{
    const int8_t *w = tile->weights + filter * tile->filter_bytes;
    const int8_t *end = w + 2 * ((tile->depth + 3) & -4);
    int32_t *to = tile->sums + filter;
    const value *x[TILE_PIXELS];
    uint32_t sums[TILE_PIXELS][2];
    UNROLLED for (int i = 0; i < pixels; i++)
    {
        const int32_t *from = tile->bias ? tile->bias + filter : to + i * TILE_FILTERS;
        x[i] = tile->x[i], sums[i][0] = (uint32_t)from[0], sums[i][1] = (uint32_t)from[1];
    }
    do {
        UNROLLED for (int k = 0; k < 4; k++)
        {
            int32_t a = w[k % 2 * 4 + k / 2 * 2], b = w[k % 2 * 4 + k / 2 * 2 + 1];
            UNROLLED for (int i = 0; i < pixels; i++)
            {
                int32_t input = x[i][k];
                sums[i][0] = add_product(sums[i][0], input, a);
                sums[i][1] = add_product(sums[i][1], input, b);
            }
        }
        UNROLLED for (int i = 0; i < pixels; i++) x[i] += 4;
    } while ((w += 8) != end);
    UNROLLED for (int i = 0; i < pixels; i++) to[i * TILE_FILTERS] = (int32_t)sums[i][0],
                                                     to[i * TILE_FILTERS + 1] = (int32_t)sums[i][1];
}

HOT void multiply_pairs(const struct tile *tile, int pixels)
{
    for (int32_t filter = 0; filter < 2 * tile->pairs; filter += 2)
        multiply_pair(tile, filter, pixels);
}

#endif

OWN_FRAME void multiply_three(const struct tile *tile) { multiply_pairs(tile, 3); }
OWN_FRAME void multiply_two(const struct tile *tile) { multiply_pairs(tile, 2); }
OWN_FRAME void multiply_one(const struct tile *tile) { multiply_pairs(tile, 1); }

#endif

/* What multiply.h is given: part of the windows of a few pixels, and a block of filters.
 * Whoever includes this defines VALUE_BITS as 8 or 16, for the inputs. multiply.h defines:
 *
 *   TILE_FILTERS      the most filters in a block, which is even
 *   TILE_DEPTH        the most bytes of a window that is one part
 *   TILE_PART         the most bytes in each of several parts
 *   DEPTH_STEP        how many values it reads at a time; each filter is padded to a multiple
 *   PAIRS_INTERLEAVE  whether the weights of two filters take turns, or each has a row
 *   WIDENS            whether `take_window` makes a copy
 *
 * and multiply_one, _two and _three, by the count of pixels, and all that pointed.h has. */
#ifndef KERNELS_TILE_H
#define KERNELS_TILE_H

#include "core.h"

#define TILE_PIXELS 3

/* A kernel may use only the first of each row of sums. */
#ifndef BLOCK_FILTERS
#define BLOCK_FILTERS TILE_FILTERS
#endif
#define SUMS ((TILE_PIXELS - 1) * TILE_FILTERS + BLOCK_FILTERS)

#if VALUE_BITS == 8
typedef int8_t value;
#else
typedef int16_t value;
#endif

/* The assembly loads these in order. */
struct tile {
    const int8_t *weights; /* of the first pair of filters, at the start of the part */
    int32_t filter_bytes;  /* the next pair is twice this further */
    int32_t pairs, depth;
    int32_t *sums;       /* [pixel][TILE_FILTERS] */
    const int32_t *bias; /* what they start from, or NULL to add to them */
    uint32_t *wide;
    const value *x[TILE_PIXELS];
    int32_t pixels;
};

#endif

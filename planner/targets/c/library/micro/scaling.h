/* What results.h is given. It defines:
 *
 *   ONLY_SATURATES  whether a range narrower than int8's is left to `clamp_row`, afterwards
 *   SCALES_FLOATS   whether it has ROUNDING_FLOAT; it never has ROUNDING_GENERAL
 *   STORE_FUNCTION  a function that stores one or three pixels of a block, with one rounding
 *   add_row and multiply_row, for a pair, if WITH_PAIRS is defined */
#ifndef KERNELS_SCALING_H
#define KERNELS_SCALING_H

#include "core.h"

/* How a layer rounds, and what its two tables hold for each channel. */
#define ROUNDING_GENERAL 0   /* the value and the shift of a `struct multiplier` */
#define ROUNDING_QUICK 1     /* for multipliers below a half: a `struct scale` */
#define ROUNDING_RECTIFIED 2 /* the same, where how negative values round can't be seen */
#define ROUNDING_FLOAT 3     /* the bits of a float, and the shift */

/* From a `struct multiplier`: 2 * value, whose top bit is always set, and -shift - 1. */
struct scale {
    int32_t value, shift;
};

struct results_s8 {
    int32_t rounding, zero_point, low, high;
};

/* The assembly knows where the fields of this and the following are. */
struct block {
    const struct results_s8 *results;
    const int32_t *multipliers;
    const int8_t *shifts;
    const int32_t *sums;
    int8_t *y;
    int32_t pixels, width;
    ptrdiff_t pitch, y_step; /* from one pixel to the next */
};

/* Of two values less their zero points, a result scales a * b, or
 * a * a_factor + b_sign * b_scale(b << b_shift). */
struct arithmetic {
    int32_t a_zero_point, b_zero_point;
    struct scale scale;
    int32_t zero_point, a_factor, b_sign, b_shift;
    struct scale b_scale;
};

struct pair {
    const int8_t *a, *b;
    int8_t *y;
    struct arithmetic by;
    int32_t count, low, high;
};

#endif

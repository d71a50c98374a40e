#ifndef KERNELS_BLOCKS_H
#define KERNELS_BLOCKS_H

#include "common.h"

/* Runs of `size` weights along a row that share a scale and a zero point. */
struct blocks {
    int32_t size, zero;
    int32_t scale_step, zero_step; /* from one row's to the next one's */
};

#endif

/* Widens the rows that the indices pick from a table of narrow weights.
 * Tensors: dense indices, the table, dense y, then the blocks' zero points and scales, or NULL.
 * A negative index counts from the end. One that is out of range makes it fail. */
#ifndef KERNELS_EMBED_F32_H
#define KERNELS_EMBED_F32_H

#include "blocks.h"
#include "elements.h"

struct kernel_embed_f32 {
    int32_t picks, index_element;
    int32_t rows, depth, weight_step;
    struct blocks blocks;
};

int kernel_embed_f32(const struct kernel_embed_f32 *p, void *const tensors[]);

#endif

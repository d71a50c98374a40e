/* Gathers or scatters single elements. Tensors: indices, picked, data, then the shifts if it wraps.
 *
 * It walks over the picked elements in order. Each has `axes` indices, which add to the place in
 * the data that the walk gives. It fails if one is out of range. */
#ifndef KERNELS_INDEXED_H
#define KERNELS_INDEXED_H

#include "elements.h"
#include "walk.h"

#define INDEXED_AXES 5

enum indexed_operation {
    INDEXED_GATHER,
    INDEXED_REPLACE,
    INDEXED_ADD,
    INDEXED_MUL,
    INDEXED_MAX,
    INDEXED_MIN
};

enum index_range {
    RANGE_EITHER_END, /* a negative index counts from the end */
    RANGE_FROM_START,
    RANGE_WRAPPED /* an int32 shift is added, and any sum stands for its remainder */
};

struct kernel_indexed {
    int32_t operation, range, index_element, element_bytes;
    int32_t element; /* only if updates are combined */
    int32_t axes, index_step, choices[INDEXED_AXES], steps[INDEXED_AXES];
    int32_t shape[WALK_RANK], indices[WALK_RANK], picked[WALK_RANK], data[WALK_RANK];
    int32_t shifts[WALK_RANK];
};

int kernel_indexed(const struct kernel_indexed *p, void *const tensors[]);

#endif

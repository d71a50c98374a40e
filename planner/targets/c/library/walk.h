/* Visiting strided tensors of four axes, one row of the last axis at a time. */
#ifndef KERNELS_WALK_H
#define KERNELS_WALK_H

#include "common.h"

#define WALK_RANK 4
#define WALK_LAST (WALK_RANK - 1)

struct walk {
    int32_t index[WALK_LAST];
};

#define WALK_START {{0, 0, 0}}

/* Where the present row starts in a tensor with these strides. */
INLINE ptrdiff_t walk_offset(const struct walk *at, const int32_t strides[WALK_RANK])
{
    return (ptrdiff_t)at->index[0] * strides[0] + (ptrdiff_t)at->index[1] * strides[1] +
           (ptrdiff_t)at->index[2] * strides[2];
}

/* Moves to the next row, or returns 0 after the last. No shape is empty. */
INLINE int walk_next(struct walk *at, const int32_t shape[WALK_RANK])
{
    for (int axis = WALK_LAST - 1; axis >= 0; axis--) {
        if (++at->index[axis] < shape[axis]) return 1;
        at->index[axis] = 0;
    }
    return 0;
}

#endif

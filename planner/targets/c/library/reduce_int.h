/* Combines integers along some axes. Tensors: x, y, and int32 totals so far or NULL. */
#ifndef KERNELS_REDUCE_INT_H
#define KERNELS_REDUCE_INT_H

#include "elements.h"
#include "reduction.h"
#include "rescale.h"

/* What becomes of each total. */
enum reduce_finish {
    FINISH_NONE,
    FINISH_RESCALE /* rescale(total - offset) */
};

struct kernel_reduce_int {
    int32_t operation, x_element, y_element;
    int32_t finish, offset;
    struct rescale rescale;
    struct reduction axes;
};

int kernel_reduce_int(const struct kernel_reduce_int *p, void *const tensors[]);

#endif

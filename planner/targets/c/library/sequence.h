/* What the kernels of recurrent layers share.
 *
 * The rows of x and of y are dense, and so are all the other tensors. The gates' weights and biases
 * are stacked. Each next state may replace its present one. */
#ifndef KERNELS_SEQUENCE_H
#define KERNELS_SEQUENCE_H

#include "common.h"

enum sequence_tensor {
    TENSOR_X,
    TENSOR_INPUT_WEIGHTS,
    TENSOR_STATE_WEIGHTS,
    TENSOR_BIASES,
    TENSOR_HIDDEN,
    TENSOR_NEXT_HIDDEN,
    TENSOR_CELL,
    TENSOR_NEXT_CELL,
    TENSOR_Y,
    SEQUENCE_TENSORS
};

enum lstm_gate { GATE_INPUT, GATE_OUTPUT, GATE_FORGET, GATE_CELL, GATES };

struct row_strides {
    int32_t step, batch;
};

struct sequence {
    int32_t batches, steps, inputs, units;
    struct row_strides x, y;
};

INLINE ptrdiff_t sequence_row(const struct row_strides *strides, int32_t batch, int32_t step)
{
    return (ptrdiff_t)batch * strides->batch + (ptrdiff_t)step * strides->step;
}

#endif

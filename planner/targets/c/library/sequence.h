/* What the LSTM kernels share.
 *
 * Tensors, all dense: x, the hidden state, the cell state, y, the next hidden state, the next cell
 * state, then the four gates' input weights, recurrent weights and biases, each stacked in the
 * order of `enum gate`. Each next state may replace its present one. */
#ifndef KERNELS_SEQUENCE_H
#define KERNELS_SEQUENCE_H

#include "common.h"

enum gate { GATE_INPUT, GATE_FORGET, GATE_CELL, GATE_OUTPUT, GATES };

struct sequence {
    int32_t batches, steps, inputs, units;
    int32_t batch_rows, step_rows; /* how many rows of x, and of y, lie between neighbours */
};

INLINE ptrdiff_t sequence_row(const struct sequence *s, int32_t batch, int32_t step)
{
    return (ptrdiff_t)batch * s->batch_rows + (ptrdiff_t)step * s->step_rows;
}

#endif

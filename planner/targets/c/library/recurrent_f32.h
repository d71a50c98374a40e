/* One direction of an RNN, a GRU or an LSTM. It fails if a length is outside [0, steps].
 *
 * Tensors: those of sequence.h, then these, any of which may be absent: the biases of the state,
 * the lengths, the peepholes, a row for the hidden state if there is no y, and a row for the reset
 * state of a GRU that resets before its weights. */
#ifndef KERNELS_RECURRENT_F32_H
#define KERNELS_RECURRENT_F32_H

#include "elements.h"
#include "sequence.h"

enum recurrent_tensor {
    TENSOR_STATE_BIASES = SEQUENCE_TENSORS,
    TENSOR_LENGTHS,
    TENSOR_PEEPHOLES,
    TENSOR_HIDDEN_ROW,
    TENSOR_RESET_ROW
};

enum cell { CELL_RNN, CELL_GRU, CELL_LSTM };

enum gate_function {
    FUNCTION_SIGMOID,
    FUNCTION_TANH,
    FUNCTION_RELU,
    FUNCTION_LEAKYRELU,
    FUNCTION_HARDSIGMOID,
    FUNCTION_ELU,
    FUNCTION_SOFTSIGN,
    FUNCTION_SOFTPLUS
};

struct gate_activation {
    int32_t function;
    float alpha, beta;
};

struct kernel_recurrent_f32 {
    struct sequence sizes;
    int32_t cell, is_reversed, is_coupled, length_element;
    float clip, cell_clip;
    struct gate_activation activations[3];
};

int kernel_recurrent_f32(const struct kernel_recurrent_f32 *p, void *const tensors[]);

#endif

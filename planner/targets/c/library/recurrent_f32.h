/* One direction of an RNN, a GRU or an LSTM. It fails if a length is outside [0, steps].
 *
 * Tensors: those of sequence.h, then these, any of which may be absent: the lengths, the peepholes,
 * a row for the hidden state if there is no y, a row for the reset state of a GRU that resets
 * before its weights, and for int8 weights a `struct row_scale` for each row. The state's biases
 * and scales follow the input's. */
#ifndef KERNELS_RECURRENT_F32_H
#define KERNELS_RECURRENT_F32_H

#include "elements.h"
#include "sequence.h"

enum recurrent_tensor {
    TENSOR_LENGTHS = SEQUENCE_TENSORS,
    TENSOR_PEEPHOLES,
    TENSOR_HIDDEN_ROW,
    TENSOR_RESET_ROW,
    TENSOR_ROW_SCALES
};

struct row_scale {
    float scale, zero_point;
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
    int32_t cell, is_reversed, is_coupled, has_state_biases, length_element;
    float clip, cell_clip;
    struct gate_activation activations[3];
};

int kernel_recurrent_f32(const struct kernel_recurrent_f32 *p, void *const tensors[]);

#endif

/* TensorFlow Lite's integer LSTM. Tensors: those of sequence.h, then the table of squash.h. */
#ifndef KERNELS_LSTM_INT_H
#define KERNELS_LSTM_INT_H

#include "elements.h"
#include "rescale.h"
#include "sequence.h"
#include "squash.h"

struct gate_product {
    int32_t weight_zero_point;
    struct rescale rescale;
};

struct kernel_lstm_int {
    struct sequence sizes;
    int32_t element, bias_element, x_zero_point, is_cell_gate_tanh;
    struct gate_product from_input[GATES], from_hidden[GATES];
    struct rescale forget, update, output;
    int32_t cell_low, cell_high;
    struct squash gate_squash, cell_squash;
};

int kernel_lstm_int(const struct kernel_lstm_int *p, void *const tensors[]);

#endif

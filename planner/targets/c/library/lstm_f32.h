/* TensorFlow Lite's float LSTM. Tensors: those of sequence.h. */
#ifndef KERNELS_LSTM_F32_H
#define KERNELS_LSTM_F32_H

#include "sequence.h"

struct kernel_lstm_f32 {
    struct sequence sizes;
    int32_t is_cell_gate_tanh;
    float cell_clip;
};

int kernel_lstm_f32(const struct kernel_lstm_f32 *p, void *const tensors[]);

#endif

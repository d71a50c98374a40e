#include "lstm_f32.h"

#include "dot.h"

/* Updates one unit's cell, and returns its output. */
static float update_unit(const struct kernel_lstm_f32 *p, void *const tensors[], const float *x,
                         const float *hidden, int32_t unit, float *cell)
{
    const float *input_weights = tensors[6], *hidden_weights = tensors[7], *bias = tensors[8];
    int32_t inputs = p->sizes.inputs, units = p->sizes.units;
    float gates[GATES];
    for (int gate = 0; gate < GATES; gate++) {
        ptrdiff_t row = (ptrdiff_t)gate * units + unit;
        float sum = dot_f32(x, input_weights + row * inputs, inputs) + bias[row] +
                    dot_f32(hidden, hidden_weights + row * units, units);
        gates[gate] = gate == GATE_CELL && p->is_cell_gate_tanh ? tanhf(sum) : 1 / (1 + expf(-sum));
    }
    float sum = gates[GATE_FORGET] * *cell + gates[GATE_INPUT] * gates[GATE_CELL];
    *cell = sum > p->cell_clip ? p->cell_clip : sum < -p->cell_clip ? -p->cell_clip : sum;
    return tanhf(*cell) * gates[GATE_OUTPUT];
}

int kernel_lstm_f32(const struct kernel_lstm_f32 *p, void *const tensors[])
{
    const struct sequence *s = &p->sizes;
    ptrdiff_t units = s->units;
    memmove(tensors[5], tensors[2], (size_t)(s->batches * units) * sizeof(float));
    for (int32_t batch = 0; batch < s->batches; batch++) {
        float *cells = (float *)tensors[5] + batch * units;
        /* After the first step, the hidden state is the last row of results. */
        const float *hidden = (const float *)tensors[1] + batch * units;
        for (int32_t time = 0; time < s->steps; time++) {
            ptrdiff_t row = sequence_row(s, batch, time);
            const float *x = (const float *)tensors[0] + row * s->inputs;
            float *y = (float *)tensors[3] + row * units;
            for (int32_t unit = 0; unit < units; unit++)
                y[unit] = update_unit(p, tensors, x, hidden, unit, cells + unit);
            hidden = y;
        }
        memmove((float *)tensors[4] + batch * units, hidden, (size_t)units * sizeof(float));
    }
    return 0;
}

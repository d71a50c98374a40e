#include "lstm_int.h"

#include "dot.h"

/* Where one step's inputs are. */
struct step {
    ptrdiff_t x, hidden;
    const void *hidden_tensor;
};

static int32_t gate_value(const struct kernel_lstm_int *p, void *const tensors[],
                          const struct step *step, int gate, int32_t unit)
{
    const struct gate_product *input = &p->from_input[gate], *hidden = &p->from_hidden[gate];
    int32_t inputs = p->sizes.inputs, units = p->sizes.units;
    ptrdiff_t row = (ptrdiff_t)gate * units + unit;
    const int8_t *weights = tensors[TENSOR_INPUT_WEIGHTS];
    const int8_t *state_weights = tensors[TENSOR_STATE_WEIGHTS];
    int64_t first = dot_s8(tensors[TENSOR_X], step->x, p->element, p->x_zero_point,
                           weights + row * inputs, input->weight_zero_point, inputs);
    int64_t second = dot_s8(step->hidden_tensor, step->hidden, p->element, p->output.zero_point,
                            state_weights + row * units, hidden->weight_zero_point, units);
    int64_t bias = load_integer(tensors[TENSOR_BIASES], row, p->bias_element);
    first = (int64_t)((uint64_t)first + (uint64_t)bias);
    int32_t sum = rescaled(&input->rescale, first) + rescaled(&hidden->rescale, second);
    sum = clamp_i32(sum, INT16_MIN, INT16_MAX);
    const void *table = tensors[SEQUENCE_TENSORS];
    return gate == GATE_CELL && p->is_cell_gate_tanh ? tanh_s16(table, p->gate_squash, sum)
                                                     : sigmoid_s16(table, p->gate_squash, sum);
}

/* Updates one unit's cell, and returns its output. */
static int32_t update_unit(const struct kernel_lstm_int *p, void *const tensors[],
                           const struct step *step, int32_t unit, int16_t *cell)
{
    int32_t gates[GATES];
    for (int gate = 0; gate < GATES; gate++) gates[gate] = gate_value(p, tensors, step, gate, unit);
    int32_t sum = rescaled(&p->forget, gates[GATE_FORGET] * *cell) +
                  rescaled(&p->update, gates[GATE_INPUT] * gates[GATE_CELL]);
    *cell = (int16_t)clamp_i32(sum, p->cell_low, p->cell_high);
    int32_t squashed = tanh_s16(tensors[SEQUENCE_TENSORS], p->cell_squash, *cell);
    return rescaled(&p->output, squashed * gates[GATE_OUTPUT]);
}

int kernel_lstm_int(const struct kernel_lstm_int *p, void *const tensors[])
{
    const struct sequence *s = &p->sizes;
    ptrdiff_t units = s->units, bytes = p->element == ELEMENT_INT8 ? 1 : 2;
    memmove(tensors[TENSOR_NEXT_CELL], tensors[TENSOR_CELL],
            (size_t)(s->batches * units) * sizeof(int16_t));
    for (int32_t batch = 0; batch < s->batches; batch++) {
        int16_t *cells = (int16_t *)tensors[TENSOR_NEXT_CELL] + batch * units;
        /* After the first step, the hidden state is the last row of results. */
        struct step step = {0, batch * units, tensors[TENSOR_HIDDEN]};
        for (int32_t time = 0; time < s->steps; time++) {
            ptrdiff_t row = sequence_row(&s->y, batch, time);
            step.x = sequence_row(&s->x, batch, time);
            for (int32_t unit = 0; unit < units; unit++)
                store_integer(tensors[TENSOR_Y], row + unit, p->element,
                              update_unit(p, tensors, &step, unit, cells + unit));
            step.hidden_tensor = tensors[TENSOR_Y], step.hidden = row;
        }
        memmove((char *)tensors[TENSOR_NEXT_HIDDEN] + batch * units * bytes,
                (const char *)step.hidden_tensor + step.hidden * bytes, (size_t)(units * bytes));
    }
    return 0;
}

#include "recurrent_f32.h"

#include "floats.h"

enum gru_gate { GATE_UPDATE, GATE_RESET, GATE_FRESH, GRU_GATES };

/* One step of one sequence. */
struct step {
    const struct kernel_recurrent_f32 *p;
    void *const *tensors;
    const float *x, *hidden;
    float *next_hidden, *cell;
};

static float dot(const float *x, const float *w, int32_t count)
{
    /* Two sums, so that one addition needn't wait for the last. */
    vf even = vf_splat(0.0f), odd = even;
    int32_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = vf_mul_add(vf_load(x + i, LANES), vf_load(w + i, LANES), even);
        odd = vf_mul_add(vf_load(x + i + LANES, LANES), vf_load(w + i + LANES, LANES), odd);
    }
    for (; i < count; i += LANES)
        even = vf_mul_add(vf_load(x + i, count - i), vf_load(w + i, count - i), even);
    return vf_total(vf_add(even, odd));
}

static float narrow_dot(const float *x, const int8_t *w, int32_t count, float zero_point)
{
    vf sums = vf_splat(0.0f), offset = vf_splat(-zero_point);
    int32_t i = 0;
    for (; i + LANES <= count; i += LANES)
        sums = vf_mul_add(vf_load(x + i, LANES), vf_add(vf_from_s8(w + i), offset), sums);
    float sum = vf_total(sums);
    for (; i < count; i++) sum += x[i] * ((float)w[i] - zero_point);
    return sum;
}

static float weighed(const float *x, const void *weights, const struct row_scale *scales,
                     ptrdiff_t row, int32_t count)
{
    if (!count) return 0;
    if (!scales) return dot(x, (const float *)weights + row * count, count);
    const int8_t *codes = (const int8_t *)weights + row * count;
    return narrow_dot(x, codes, count, scales[row].zero_point) * scales[row].scale;
}

static float clamped(float x, float low, float high) { return x > high ? high : x < low ? low : x; }

static float activated(const struct gate_activation *f, float x)
{
    switch (f->function) {
    case FUNCTION_SIGMOID: return 1 / (1 + expf(-x));
    case FUNCTION_TANH: return tanhf(x);
    case FUNCTION_RELU: return x < 0 ? 0 : x;
    case FUNCTION_LEAKYRELU: return x < 0 ? f->alpha * x : x;
    case FUNCTION_HARDSIGMOID: return clamped(f->alpha * x + f->beta, 0, 1);
    case FUNCTION_ELU: return f->beta * (x < 0 ? f->alpha * expm1f(x) : x);
    case FUNCTION_SOFTSIGN: return x / (1 + fabsf(x));
    default: return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x)));
    }
}

static float gated(const struct step *s, int activation, float x)
{
    return activated(&s->p->activations[activation], clamped(x, -s->p->clip, s->p->clip));
}

static float from_input(const struct step *s, int gate, int32_t unit)
{
    const void *weights = s->tensors[TENSOR_INPUT_WEIGHTS];
    const float *biases = s->tensors[TENSOR_BIASES];
    int32_t inputs = s->p->sizes.inputs;
    ptrdiff_t row = (ptrdiff_t)gate * s->p->sizes.units + unit;
    return weighed(s->x, weights, s->tensors[TENSOR_ROW_SCALES], row, inputs) + biases[row];
}

static float from_state(const struct step *s, const float *state, int gate, int32_t unit)
{
    const void *weights = s->tensors[TENSOR_STATE_WEIGHTS];
    const float *biases = s->tensors[TENSOR_BIASES];
    const struct row_scale *scales = s->tensors[TENSOR_ROW_SCALES];
    int32_t units = s->p->sizes.units;
    int gates = s->p->cell == CELL_LSTM ? GATES : s->p->cell == CELL_GRU ? GRU_GATES : 1;
    ptrdiff_t rows = (ptrdiff_t)gates * units, row = (ptrdiff_t)gate * units + unit;
    float sum = weighed(state, weights, scales ? scales + rows : NULL, row, units);
    return sum + (s->p->has_state_biases ? biases[rows + row] : 0);
}

static float from_both(const struct step *s, int gate, int32_t unit)
{
    return from_input(s, gate, unit) + from_state(s, s->hidden, gate, unit);
}

static void rnn_step(const struct step *s)
{
    for (int32_t unit = 0; unit < s->p->sizes.units; unit++)
        s->next_hidden[unit] = gated(s, 0, from_both(s, 0, unit));
}

static void gru_step(const struct step *s)
{
    float *reset_row = s->tensors[TENSOR_RESET_ROW];
    for (int32_t unit = 0; reset_row && unit < s->p->sizes.units; unit++)
        reset_row[unit] = s->hidden[unit] * gated(s, 0, from_both(s, GATE_RESET, unit));
    for (int32_t unit = 0; unit < s->p->sizes.units; unit++) {
        float past = from_state(s, reset_row ? reset_row : s->hidden, GATE_FRESH, unit);
        if (!reset_row) past *= gated(s, 0, from_both(s, GATE_RESET, unit));
        float fresh = gated(s, 1, from_input(s, GATE_FRESH, unit) + past);
        float update = gated(s, 0, from_both(s, GATE_UPDATE, unit));
        s->next_hidden[unit] = fresh + (s->hidden[unit] - fresh) * update;
    }
}

static float lstm_gate(const struct step *s, int gate, int32_t unit)
{
    const float *peepholes = s->tensors[TENSOR_PEEPHOLES];
    float seen = peepholes ? peepholes[gate * s->p->sizes.units + unit] * s->cell[unit] : 0;
    return gated(s, 0, from_both(s, gate, unit) + seen);
}

static void lstm_step(const struct step *s)
{
    const struct kernel_recurrent_f32 *p = s->p;
    for (int32_t unit = 0; unit < p->sizes.units; unit++) {
        float input = lstm_gate(s, GATE_INPUT, unit);
        float forget = p->is_coupled ? 1 - input : lstm_gate(s, GATE_FORGET, unit);
        float cell = forget * s->cell[unit] + input * gated(s, 1, from_both(s, GATE_CELL, unit));
        s->cell[unit] = cell = clamped(cell, -p->cell_clip, p->cell_clip);
        float output = lstm_gate(s, GATE_OUTPUT, unit);
        s->next_hidden[unit] = activated(&p->activations[2], cell) * output;
    }
}

static void run_sequence(struct step *s, int32_t batch, int32_t length)
{
    const struct kernel_recurrent_f32 *p = s->p;
    void *const *tensors = s->tensors;
    ptrdiff_t first = (ptrdiff_t)batch * p->sizes.units;
    size_t row_bytes = (size_t)p->sizes.units * sizeof(float);
    float *y = tensors[TENSOR_Y], *last = (float *)tensors[TENSOR_NEXT_HIDDEN] + first;
    s->hidden = (const float *)tensors[TENSOR_HIDDEN] + first;
    if (p->cell == CELL_LSTM) {
        s->cell = (float *)tensors[TENSOR_NEXT_CELL] + first;
        memmove(s->cell, (const float *)tensors[TENSOR_CELL] + first, row_bytes);
    }
    for (int32_t done = 0; done < length; done++) {
        int32_t time = p->is_reversed ? length - 1 - done : done;
        s->x = (const float *)tensors[TENSOR_X] + sequence_row(&p->sizes.x, batch, time);
        /* With no y to hold the states, they take turns in two rows. */
        if (y) s->next_hidden = y + sequence_row(&p->sizes.y, batch, time);
        else s->next_hidden = done % 2 ? last : tensors[TENSOR_HIDDEN_ROW];
        (p->cell == CELL_LSTM ? lstm_step : p->cell == CELL_GRU ? gru_step : rnn_step)(s);
        s->hidden = s->next_hidden;
    }
    memmove(last, s->hidden, row_bytes);
    for (int32_t time = length; y && time < p->sizes.steps; time++)
        memset(y + sequence_row(&p->sizes.y, batch, time), 0, row_bytes);
    /* As in ONNX Runtime, an empty sequence gives zeros and not its initial state. */
    if (length == 0) memset(last, 0, row_bytes);
    if (length == 0 && s->cell) memset(s->cell, 0, row_bytes);
}

int kernel_recurrent_f32(const struct kernel_recurrent_f32 *p, void *const tensors[])
{
    struct step step = {p, tensors, NULL, NULL, NULL, NULL};
    const void *lengths = tensors[TENSOR_LENGTHS];
    for (int32_t batch = 0; batch < p->sizes.batches; batch++) {
        int64_t length = lengths ? load_integer(lengths, batch, p->length_element) : p->sizes.steps;
        if (length < 0 || length > p->sizes.steps) return 1;
        run_sequence(&step, batch, (int32_t)length);
    }
    return 0;
}

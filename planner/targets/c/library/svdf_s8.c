#include "svdf_s8.h"

#include "bytes.h"
#include "dot.h"

/* Shifts one filter's newest feature into its memory, and returns the memory's weighted sum. */
static int64_t advance(const struct kernel_svdf_s8 *p, void *const tensors[], ptrdiff_t batch,
                       ptrdiff_t filter)
{
    ptrdiff_t first = (batch * p->units * p->rank + filter) * p->memory;
    int64_t feature = dot_s8(tensors[0], batch * p->inputs, ELEMENT_INT8, p->x_zero_point,
                             (const int8_t *)tensors[1] + filter * p->inputs, 0, p->inputs);
    ptrdiff_t bytes = p->state_element == ELEMENT_INT8 ? 1 : 2, weights = filter * p->memory;
    char *state = (char *)tensors[6] + first * bytes;
    move_bytes(state, (const char *)tensors[4] + (first + 1) * bytes,
               (size_t)((p->memory - 1) * bytes));
    store_integer(state, p->memory - 1, p->state_element,
                  (int64_t)rescaled(&p->feature, feature) + p->state_zero_point);
    if (bytes == 1)
        return dot_bytes((const int8_t *)state, p->state_zero_point,
                         (const int8_t *)tensors[2] + weights, 0, p->memory);
    const int16_t *halves = (const int16_t *)(void *)state,
                  *by = (const int16_t *)tensors[2] + weights;
    int64_t sum = 0;
    for (int32_t age = 0; age < p->memory; age++)
        sum += (int64_t)(halves[age] - p->state_zero_point) * by[age];
    return sum;
}

int kernel_svdf_s8(const struct kernel_svdf_s8 *p, void *const tensors[])
{
    const int32_t *bias = tensors[3];
    int8_t *y = tensors[5];
    for (int32_t batch = 0; batch < p->batches; batch++) {
        for (int32_t unit = 0; unit < p->units; unit++) {
            int64_t sum = bias ? bias[unit] : 0;
            for (int32_t i = 0; i < p->rank; i++)
                sum += advance(p, tensors, batch, unit * p->rank + i);
            *y++ = (int8_t)rescaled(&p->output, sum);
        }
    }
    return 0;
}

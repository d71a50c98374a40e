#include "svdf_f32.h"

#include "dot.h"

/* Shifts one filter's newest feature into its memory, and returns the memory's weighted sum. */
static float advance(const struct kernel_svdf_f32 *p, void *const tensors[], ptrdiff_t batch,
                     ptrdiff_t filter)
{
    ptrdiff_t first = (batch * p->units * p->rank + filter) * p->memory;
    float *memory = (float *)tensors[6] + first;
    memmove(memory, (const float *)tensors[4] + first + 1, (size_t)(p->memory - 1) * sizeof(float));
    memory[p->memory - 1] = dot_f32((const float *)tensors[0] + batch * p->inputs,
                                    (const float *)tensors[1] + filter * p->inputs, p->inputs);
    return dot_f32(memory, (const float *)tensors[2] + filter * p->memory, p->memory);
}

int kernel_svdf_f32(const struct kernel_svdf_f32 *p, void *const tensors[])
{
    const float *bias = tensors[3];
    float *y = tensors[5];
    for (int32_t batch = 0; batch < p->batches; batch++) {
        for (int32_t unit = 0; unit < p->units; unit++) {
            float sum = bias ? bias[unit] : 0.0f;
            for (int32_t i = 0; i < p->rank; i++)
                sum += advance(p, tensors, batch, unit * p->rank + i);
            *y++ = sum < p->low ? p->low : sum > p->high ? p->high : sum;
        }
    }
    return 0;
}

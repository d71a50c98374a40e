/* Runs an exported model with bounded dimensions, each tensor of the caller's in a heap allocation
 * of just that run's size. Standard input holds, for each run, its dimensions and then its inputs.
 * Each run writes its status, and unless it was refused, the shape and bytes of each output. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#define TENSORS (MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT)

static void *dirty(size_t bytes) { return memset(malloc(bytes + !bytes), 0xFF, bytes); }

static int run(void *arena, void *state, const int32_t dims[])
{
    void *tensors[TENSORS];
    ptrdiff_t sizes[TENSORS];
    for (int i = 0, output = -MODEL_INPUT_COUNT; i < TENSORS; i++, output++) {
        sizes[i] = output < 0 ? model_input_shape(i, dims, NULL)
                              : model_output_shape(output, dims, NULL);
        if (sizes[i] < 0) sizes[i] = 0;
#ifdef CALLER_IO
        tensors[i] = dirty((size_t)sizes[i]);
#else
        tensors[i] = output < 0 ? model_input(arena, i, dims)
                                : (void *)model_output(arena, output, dims);
#endif
        if (output < 0 && sizes[i] && !fread(tensors[i], (size_t)sizes[i], 1, stdin)) exit(3);
    }
#ifdef CALLER_IO
    const void *const *inputs = (const void *const *)tensors;
    int32_t status = model_run_io(arena, state, dims, inputs, tensors + MODEL_INPUT_COUNT);
#else
    int32_t status = model_run(arena, state, dims);
#endif
    fwrite(&status, sizeof status, 1, stdout);
    for (int i = MODEL_INPUT_COUNT; i < TENSORS && status == 0; i++) {
        int32_t shape[8] = {0};
        model_output_shape(i - MODEL_INPUT_COUNT, dims, shape);
        fwrite(shape, sizeof shape, 1, stdout);
        if (sizes[i]) fwrite(tensors[i], (size_t)sizes[i], 1, stdout);
    }
    return status;
}

int main(void)
{
    int32_t dims[MODEL_DIM_COUNT];
    void *state = dirty(MODEL_STATE_BYTES), *before = dirty(MODEL_STATE_BYTES);
    model_reset(state);
    while (fread(dims, sizeof dims, 1, stdin)) {
        uint8_t *arena = dirty(MODEL_ARENA_BYTES);
#ifdef READS_LENGTHS
        model_cache_lengths(state, dims);
#endif
        memcpy(before, state, MODEL_STATE_BYTES + (size_t)!state);
        int is_refused = run(arena, state, dims) == MODEL_BAD_DIMS;
        if (is_refused && memcmp(before, state, MODEL_STATE_BYTES + (size_t)!state)) exit(4);
        free(arena);
    }
    return 0;
}

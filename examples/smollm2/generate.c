/* Continues the token ids in its arguments, and prints the new ones. All its memory is static. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

#ifndef END_OF_TURN
#define END_OF_TURN 2
#endif

static double arena[MODEL_ARENA_BYTES / sizeof(double) + 1];
static double state[MODEL_STATE_BYTES / sizeof(double) + 1];

/* Feeds these tokens, and gives the likeliest next one, or -1 if the run was refused. */
static int64_t next_token(const int64_t tokens[], int32_t count)
{
    int32_t dims[MODEL_DIM_COUNT] = {[MODEL_DIM_TOKENS] = count};
    model_cache_lengths(state, dims);
    model_input_0_t *ids = model_input(arena, MODEL_INPUT_INDEX_INPUT_IDS, dims);
    if (!ids) return -1;
    for (int32_t i = 0; i < count; i++) ids[i] = tokens[i];
    if (model_run(arena, state, dims) != 0) return -1;

    const float *logits = model_output(arena, MODEL_OUTPUT_INDEX_LOGITS, dims);
    int64_t best = 0;
    for (int64_t i = 1; i < MODEL_OUTPUT_0_ELEMENTS; i++)
        if (logits[i] > logits[best]) best = i;
    return best;
}

int main(int argc, char *argv[])
{
    int64_t prompt[MODEL_DIM_TOKENS_MOST], token = -1;
    model_reset(state);
    for (int next = 1; next < argc;) {
        int32_t count = 0;
        while (next < argc && count < MODEL_DIM_TOKENS_MOST) prompt[count++] = atol(argv[next++]);
        if ((token = next_token(prompt, count)) < 0) break;
    }
    if (token < 0) {
        fprintf(stderr, "Give from 1 to %d valid token ids.\n", MODEL_DIM_PAST_MOST);
        return 2;
    }
    for (; token >= 0 && token != END_OF_TURN; token = next_token(&token, 1))
        printf("%ld ", (long)token);
    putchar('\n');
    return 0;
}

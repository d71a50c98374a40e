/* Runs a model's self-test in dirty memory of exactly its sizes. With YIELDS, it then takes a run a
 * part at a time, after one that was cancelled, and compares that with a whole run. */
#include <stdlib.h>
#include <string.h>

#include "model.h"

static void *dirty(size_t bytes) { return bytes ? memset(malloc(bytes), 0xFF, bytes) : NULL; }

#ifdef YIELDS
static void *with_input(void)
{
    void *arena = dirty(MODEL_ARENA_BYTES);
    model_input_0_t *x = model_input(arena, 0);
    for (int i = 0; i < MODEL_INPUT_0_ELEMENTS; i++) x[i] = (model_input_0_t)(i * 37 % 101 - 50);
    return arena;
}

static int yields_rightly(void *state)
{
    void *whole = with_input(), *parts = with_input();
    struct model_progress cancelled = {0}, progress = {0};
    int calls = 1, status;
    if (model_run_some(with_input(), state, &cancelled) != MODEL_UNFINISHED) return 0;
    while ((status = model_run_some(parts, state, &progress)) == MODEL_UNFINISHED) calls++;
    return status == 0 && progress.position == 0 && calls > 10 && model_run(whole, state) == 0 &&
           memcmp(model_output(whole, 0), model_output(parts, 0), MODEL_OUTPUT_0_BYTES) == 0;
}
#endif

int main(void)
{
    void *state = dirty(MODEL_STATE_BYTES);
#ifdef MODEL_MEMORY_COUNT
    void *const arena[] = {dirty(MODEL_MEMORY_0_BYTES), dirty(MODEL_MEMORY_1_BYTES)};
#else
    void *arena = dirty(MODEL_ARENA_BYTES);
#endif
    int status = model_self_test(arena, state);
#ifdef YIELDS
    if (status == 0 && !yields_rightly(state)) return 20;
#endif
    return status;
}

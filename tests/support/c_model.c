/* Runs an exported model in heap allocations of exactly the stated sizes, filled with 0xFF.
 *
 * Standard input holds the sizes of the inputs and the outputs, then the taps, the count of runs,
 * and each run's inputs. A tap is a count of operators, an offset and a size: after that many
 * operators, those bytes of the arena go to standard output. Each run's outputs follow its taps.
 * Taps need MODEL_PROFILE, for the table of where operators start. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tables.h"

#define TENSORS (MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT)

static size_t read_number(void)
{
    uint64_t number;
    if (fread(&number, sizeof number, 1, stdin) != 1) exit(3);
    return (size_t)number;
}

static void *dirty(size_t bytes) { return bytes ? memset(malloc(bytes), 0xFF, bytes) : NULL; }

#ifdef MODEL_MEMORY_COUNT
typedef void **arena_type;

static arena_type new_arena(void)
{
    static void *parts[MODEL_MEMORY_COUNT];
    static const size_t sizes[] = {PART_SIZES};
    for (int i = 0; i < MODEL_MEMORY_COUNT; i++) parts[i] = dirty(sizes[i]);
    return parts;
}

static void free_arena(arena_type parts)
{
    for (int i = 0; i < MODEL_MEMORY_COUNT; i++) free(parts[i]);
}
#else
typedef void *arena_type;
#define new_arena() dirty(MODEL_ARENA_BYTES)
#define free_arena free
#endif

#ifdef MODEL_PROFILE
static int run_with_taps(void *arena, void *state, const size_t *taps, size_t count)
{
    struct memory memory = {.arena = arena, .state = state, .weights = &model_weights};
#ifdef VARIABLE_COUNT
    ptrdiff_t v[VARIABLE_COUNT] = {0};
    memory.v = v;
#endif
    const size_t *end = taps + 3 * count;
    for (const word *next = run_calls; *next != END;) {
        if (advance(run_calls, &next, &memory) != 0) return 1;
        for (; taps < end && next == run_calls + operator_starts[taps[0]]; taps += 3)
            fwrite((char *)arena + taps[1], 1, taps[2], stdout);
    }
    return 0;
}

void model_operator_begin(int index) { (void)index; }
void model_operator_end(int index) { (void)index; }
#endif

int main(void)
{
    size_t sizes[TENSORS];
    for (int i = 0; i < TENSORS; i++) sizes[i] = read_number();
    size_t tap_count = read_number(), *taps = calloc(3 * tap_count + 1, sizeof *taps);
    for (size_t i = 0; i < 3 * tap_count; i++) taps[i] = read_number();

    int status = 0;
    void *state = dirty(MODEL_STATE_BYTES);
    model_reset(state);
    for (size_t runs = read_number(); runs > 0 && status == 0; runs--) {
        arena_type arena = new_arena();
        void *tensors[TENSORS];
        for (int i = 0; i < TENSORS; i++) {
#ifdef CALLER_IO
            tensors[i] = dirty(sizes[i]);
#else
            tensors[i] = i < MODEL_INPUT_COUNT ? model_input(arena, i)
                                               : (void *)model_output(arena, i - MODEL_INPUT_COUNT);
#endif
            if (i >= MODEL_INPUT_COUNT || sizes[i] == 0) continue;
            if (fread(tensors[i], 1, sizes[i], stdin) != sizes[i]) exit(3);
        }
#ifdef CALLER_IO
        status =
            model_run_io(arena, state, (const void *const *)tensors, tensors + MODEL_INPUT_COUNT);
#elif defined MODEL_PROFILE
        status = run_with_taps(arena, state, taps, tap_count);
#else
        status = model_run(arena, state);
#endif
        for (int i = MODEL_INPUT_COUNT; i < TENSORS; i++)
            if (sizes[i]) fwrite(tensors[i], 1, sizes[i], stdout);
#ifdef CALLER_IO
        for (int i = 0; i < TENSORS; i++) free(tensors[i]);
#endif
        free_arena(arena);
    }
    free(state);
    free(taps);
    return status ? 10 + status : 0;
}

/* Runs an exported model in heap allocations of exactly the stated sizes, filled with 0xFF.
 *
 * Standard input holds the sizes of the inputs and the outputs, then the taps, the count of runs,
 * and each run's inputs. A tap is a count of kernel calls, an offset and a size: after that many
 * calls, those bytes of the arena go to standard output. Each run's outputs follow its taps. */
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

#ifndef CALLER_IO
static int run_with_taps(void *arena, void *state, const size_t *taps, size_t count)
{
    const struct memory memory = {.arena = arena, .state = state, .weights = &model_weights};
    const size_t *end = taps + 3 * count;
    size_t calls = 0;
    for (const word *next = run_calls; *next != END;) {
        word one[MOST_TENSORS + 2] = {END};
        size_t words = 1 + (*next >> 6 & MOST_TENSORS);
        memcpy(one, next, words * sizeof(word));
        next += words, calls++;
        if (execute(one, &memory) != 0) return 1;
        for (; taps < end && taps[0] == calls; taps += 3)
            fwrite((char *)arena + taps[1], 1, taps[2], stdout);
    }
    return 0;
}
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
#else
        status = tap_count ? run_with_taps(arena, state, taps, tap_count) : model_run(arena, state);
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

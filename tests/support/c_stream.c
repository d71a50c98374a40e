/* Streams an exported model's one input from standard input, and prints its one output.
 * Memory has its exact size, so that the sanitizers see any byte too many. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

struct caller {
    char *input, *output, *asked, *given;
    int calls_left;
};

/* Marks a range as seen. It must not have been before. */
static int see(char *seen, size_t offset, size_t nbytes)
{
    if (nbytes == 0 || memchr(seen + offset, 1, nbytes)) abort();
    memset(seen + offset, 1, nbytes);
    return 0;
}

static int ask(void *context, int input, size_t offset, size_t nbytes, void *to)
{
    struct caller *caller = context;
    if (input != 0 || caller->calls_left-- == 0) return -7;
    memcpy(to, caller->input + offset, nbytes);
    return see(caller->asked, offset, nbytes);
}

static int take(void *context, int output, size_t offset, size_t nbytes, const void *from)
{
    struct caller *caller = context;
    if (output != 0 || caller->calls_left-- == 0) return 1;
    memcpy(caller->output + offset, from, nbytes);
    return see(caller->given, offset, nbytes);
}

int main(void)
{
    const size_t in = MODEL_INPUT_0_BYTES, out = MODEL_OUTPUT_0_BYTES;
    struct caller caller = {malloc(in), malloc(out), calloc(in, 1), calloc(out, 1), 1};
    void *arena = malloc(MODEL_ARENA_BYTES);
    if (fread(caller.input, 1, in, stdin) != in) return 10;
    if (model_run_stream(arena, NULL, NULL, take, &caller) != MODEL_BAD_MEMORY) return 11;
    if (model_run_stream(arena, NULL, ask, take, &caller) != 3 || caller.calls_left != -1) return 12;
    memset(caller.asked, 0, in);
    memset(arena, 0xA5, MODEL_ARENA_BYTES);
    if (model_run_stream(arena, NULL, ask, take, &caller) != 0) return 13;
    if (memchr(caller.given, 0, out)) return 14;
    return fwrite(caller.output, 1, out, stdout) != out;
}

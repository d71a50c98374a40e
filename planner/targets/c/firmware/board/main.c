/* Runs an exported model on each set of inputs in input.bin, and writes its results to output.bin.
 * tensors.h has RUNS, and lists the inputs, outputs, kept tensors and memories as X(index). */
#include <string.h>

#include "board.h"
#include "model.h"
#include "tensors.h"

/* C has no empty arrays. */
#define MEMORY(name, bytes)                                                                        \
    static uint8_t name[(bytes) ? (bytes) : 1] __attribute__((aligned(MODEL_ARENA_ALIGN)));

#ifdef MODEL_MEMORY_COUNT
#define PART_MEMORY(i) MEMORY(part##i, MODEL_MEMORY_##i##_BYTES)
#define PART_POINTER(i) part##i,
#define SOIL_PART(i) memset(part##i, 0xA5, sizeof part##i);
MEMORIES(PART_MEMORY)
static void *const arena[] = {MEMORIES(PART_POINTER)};
#define SOIL_ARENA() MEMORIES(SOIL_PART)
#else
MEMORY(arena, MODEL_ARENA_BYTES)
#define SOIL_ARENA() memset(arena, 0xA5, sizeof arena);
#endif
#if MODEL_STATE_BYTES
MEMORY(state, MODEL_STATE_BYTES)
#else
static void *const state = NULL;
#endif

#ifdef MODEL_DIM_COUNT
static const int32_t dims[RUNS][MODEL_DIM_COUNT] = {DIMS_OF_RUNS};
#define AND_DIMS , dims[run]
#define BYTES(role, ROLE, i) (size_t)model_##role##_shape(i, dims[run], NULL)
#else
#define AND_DIMS
#define BYTES(role, ROLE, i) MODEL_##ROLE##_##i##_BYTES
#endif

#if defined(STREAM_IO)
/* A file, and where each of this run's tensors starts in it. */
struct end {
    board_file file;
    size_t *starts;
};

static int ask(void *ends, int input, size_t offset, size_t nbytes, void *to)
{
    const struct end *from = ends;
    board_seek(from->file, from->starts[input] + offset);
    board_read(from->file, to, nbytes);
    return 0;
}

static int take(void *ends, int output, size_t offset, size_t nbytes, const void *from)
{
    const struct end *to = (const struct end *)ends + 1;
    board_seek(to->file, to->starts[output] + offset);
    board_write(to->file, from, nbytes);
    return 0;
}

#define READ_INPUT(i) input_starts[i] = asked, asked += BYTES(input, INPUT, i);
#define PLACE_OUTPUT(i) output_starts[i] = taken, taken += BYTES(output, OUTPUT, i);
#define WRITE_OUTPUT(i) board_seek(to, taken);
#define PASS_KEPT(i) taken += BYTES(kept, KEPT, i);
#define RUN() model_run_stream(arena, state AND_DIMS, ask, take, ends)
#elif defined(CALLER_IO)
#define INPUT(i) input##i
#define OUTPUT(i) output##i
#define INPUT_MEMORY(i) MEMORY(input##i, MODEL_INPUT_##i##_BYTES)
#define OUTPUT_MEMORY(i) MEMORY(output##i, MODEL_OUTPUT_##i##_BYTES)
#define INPUT_POINTER(i) input##i,
#define OUTPUT_POINTER(i) output##i,
INPUTS(INPUT_MEMORY)
OUTPUTS(OUTPUT_MEMORY)
static const void *const inputs[] = {INPUTS(INPUT_POINTER) NULL};
static void *const outputs[] = {OUTPUTS(OUTPUT_POINTER) NULL};
#define RUN() model_run_io(arena, state AND_DIMS, inputs, outputs)
#else
#define INPUT(i) model_input(arena, i AND_DIMS)
#define OUTPUT(i) model_output(arena, i AND_DIMS)
#define RUN() model_run(arena, state AND_DIMS)
#endif

#ifndef STREAM_IO
#define READ_INPUT(i) board_read(from, INPUT(i), BYTES(input, INPUT, i));
#define WRITE_OUTPUT(i) board_write(to, OUTPUT(i), BYTES(output, OUTPUT, i));
#define PLACE_OUTPUT(i)
#define PASS_KEPT(i)
#endif
#define WRITE_KEPT(i) board_write(to, model_kept(arena, i AND_DIMS), BYTES(kept, KEPT, i));

int main(void)
{
    board_file from = board_open("input.bin"), to = board_create("output.bin");
    (void)from;
#ifdef STREAM_IO
    size_t input_starts[MODEL_INPUT_COUNT + 1], output_starts[MODEL_OUTPUT_COUNT + 1];
    size_t asked = 0, taken = 0;
    struct end ends[] = {{from, input_starts}, {to, output_starts}};
    (void)asked;
#endif
    board_print_calibration();
    model_reset(state);
    for (int run = 0; run < RUNS; run++) {
        SOIL_ARENA() /* no result may depend on what it held */
        INPUTS(READ_INPUT)
        OUTPUTS(PLACE_OUTPUT)
        struct board_time start = board_now();
        int status = RUN();
        board_print_time(start, board_now());
        if (status != 0) board_fail("the model refused its inputs");
        OUTPUTS(WRITE_OUTPUT)
        KEPT(WRITE_KEPT)
        KEPT(PASS_KEPT)
    }
    board_print_sizes();
    return 0;
}

/* Runs a model whose arena is in two memories, from input.bin to output.bin. */
#include <stdint.h>

#include "board.h"
#include "model.h"

#define IN(name) __attribute__((section(name), aligned(MODEL_ARENA_ALIGN)))

/* C has no empty arrays, and a model may need nothing of a memory. */
static uint8_t fast[MODEL_MEMORY_0_BYTES ? MODEL_MEMORY_0_BYTES : 1] IN(".fast_arena");
static uint8_t slow[MODEL_MEMORY_1_BYTES ? MODEL_MEMORY_1_BYTES : 1] IN(".slow_arena");
static void *const memories[MODEL_MEMORY_COUNT] = {fast, slow};

int main(void)
{
    board_read(board_open("input.bin"), model_input(memories, 0), MODEL_INPUT_0_BYTES);
    if (model_run(memories, NULL) != 0) board_fail("the model refused its memories");
    board_write(board_create("output.bin"), model_output(memories, 0), MODEL_OUTPUT_0_BYTES);
    board_print_figure("fast_at", (uintptr_t)fast);
    board_print_figure("slow_at", (uintptr_t)slow);
    board_print_figure("input_at", (uintptr_t)model_input(memories, 0));
    return 0;
}

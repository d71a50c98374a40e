/* Runs an exported model once, from input.bin to output.bin, and prints the RAM that it took. */
#include <stdint.h>

#include "board.h"
#include "model.h"

static uint8_t arena[MODEL_ARENA_BYTES] __attribute__((aligned(MODEL_ARENA_ALIGN)));

#if MODEL_STATE_BYTES
static uint8_t state[MODEL_STATE_BYTES] __attribute__((aligned(MODEL_ARENA_ALIGN)));
#else
static void *const state = NULL;
#endif

int main(void)
{
    model_reset(state);
    board_read(board_open("input.bin"), model_input(arena, 0), MODEL_INPUT_0_BYTES);
    if (model_run(arena, state) != 0) board_fail("the model refused its input");
    board_write(board_create("output.bin"), model_output(arena, 0), MODEL_OUTPUT_0_BYTES);
    board_print_figure("arena", MODEL_ARENA_BYTES);
    board_print_figure("state", MODEL_STATE_BYTES);
    board_print_sizes();
    return 0;
}

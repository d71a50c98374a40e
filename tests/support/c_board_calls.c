/* Runs steps of kernel calls on an emulated board, and times each. input.bin holds the counts of
 * steps, blocks and bytes, each block's offset, and then the bytes, which begin with the weights.
 * The same bytes go to output.bin. */
#include "board.h"

int model_execute(void *const parts[], void *state, const void *weights,
                  const void *const inputs[], void *const outputs[], int first, int stop);

/* Only the boards with vectors have room for the largest trials. */
#if defined(__ARM_FEATURE_MVE) || defined(__aarch64__)
#define MEGABYTES 64
#else
#define MEGABYTES 3
#endif

static uint8_t memory[MEGABYTES << 20] __attribute__((aligned(64)));
static void *blocks[1 << 14];

int main(void)
{
    uint32_t counts[3];
    board_file from = board_open("input.bin");
    board_read(from, counts, sizeof counts);
    if (counts[1] > sizeof blocks / sizeof *blocks || counts[2] > sizeof memory) return 1;
    for (uint32_t i = 0, offset; i < counts[1]; i++) {
        board_read(from, &offset, sizeof offset);
        blocks[i] = memory + offset;
    }
    board_read(from, memory, counts[2]);
    board_print_calibration();
    for (int step = 0; step < (int)counts[0]; step++) {
        struct board_time start = board_now();
        if (model_execute(blocks, blocks[1], memory, NULL, blocks, step, step + 1)) return 1;
        board_print_time(start, board_now());
    }
    board_print_sizes();
    board_write(board_create("output.bin"), memory, counts[2]);
    return 0;
}

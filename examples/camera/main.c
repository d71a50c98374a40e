/* Runs an int8 model of [1, rows, columns, 3] on one RGB565 frame, which is never in memory. A file
 * stands in for the camera, and each row is converted as the model asks for it. */
#include <stdint.h>

#include "board.h"
#include "model.h"

#define CHANNELS 3

static uint8_t arena[MODEL_ARENA_BYTES] __attribute__((aligned(MODEL_ARENA_ALIGN)));

struct files {
    board_file camera, scores;
};

/* The model takes colours from 0 to 255, less 128. Repeating the top bits makes full scale 255. */
static int8_t widened(unsigned colour, unsigned bits)
{
    return (int8_t)((int)(colour << (8 - bits) | colour >> (2 * bits - 8)) - 128);
}

/* The camera's two bytes a pixel go at the end of `to`, and grow into three from its start. */
static int read_rows(void *context, int input, size_t offset, size_t nbytes, void *to)
{
    const struct files *files = context;
    size_t pixels = nbytes / CHANNELS;
    uint8_t *raw = (uint8_t *)to + pixels;
    int8_t *rgb = to;
    if (input != 0 || offset % CHANNELS != 0 || nbytes % CHANNELS != 0) return 1;
    board_seek(files->camera, offset / CHANNELS * 2);
    board_read(files->camera, raw, pixels * 2);
    for (size_t i = 0; i < pixels; i++) {
        unsigned pixel = raw[2 * i] | (unsigned)raw[2 * i + 1] << 8;
        *rgb++ = widened(pixel >> 11, 5);
        *rgb++ = widened(pixel >> 5 & 63, 6);
        *rgb++ = widened(pixel & 31, 5);
    }
    return 0;
}

static int write_scores(void *context, int output, size_t offset, size_t nbytes, const void *from)
{
    const struct files *files = context;
    board_seek(files->scores, offset);
    board_write(files->scores, from, nbytes);
    return output != 0;
}

int main(void)
{
    struct files files = {board_open("frame.rgb565"), board_create("output.bin")};
    if (model_run_stream(arena, NULL, read_rows, write_scores, &files) != 0)
        board_fail("the model is not one of a single RGB image");
    board_print_figure("arena", MODEL_ARENA_BYTES);
    board_print_figure("frame", MODEL_INPUT_0_BYTES);
    board_print_sizes();
    return 0;
}

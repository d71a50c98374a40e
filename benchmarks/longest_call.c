/* Firmware that times each call of a run that yields, or else the whole run. */
#include "board.h"
#include "model.h"

static double arena[MODEL_ARENA_BYTES / 8 + 1];

int main(void)
{
    int status;
    board_print_calibration();
#ifdef MODEL_UNFINISHED
    struct model_progress progress = {0};
    do {
        struct board_time start = board_now();
        status = model_run_some(arena, NULL, &progress);
        board_print_time(start, board_now());
    } while (status == MODEL_UNFINISHED);
#else
    struct board_time start = board_now();
    status = model_run(arena, NULL);
    board_print_time(start, board_now());
#endif
    board_print_sizes();
    return status;
}

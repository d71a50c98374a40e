/* The little that firmware needs from a board with no operating system and no heap. Files and text
 * are the host's, by semihosting. The program ends when main returns, and fails unless with 0. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

typedef uintptr_t board_file;

/* These end the program, with a message, if they can't do all that is asked. */
board_file board_open(const char *path);
board_file board_create(const char *path);
void board_read(board_file file, void *to, size_t bytes);
void board_write(board_file file, const void *from, size_t bytes);
void board_seek(board_file file, size_t position);
void board_fail(const char *message);

void board_print(const char *text);
/* A line such as `stack 512`. */
void board_print_figure(const char *label, size_t value);
/* Lines for `flash`, `statics` and `stack`: the deepest that it has been since reset. */
void board_print_sizes(void);

/* Emulated time, which with QEMU's -icount is a count of instructions in some unit. */
struct board_time {
    uint32_t ticks; /* wraps */
    uint32_t slow;  /* a coarser count, which tells how often */
};

struct board_time board_now(void);
/* Lines for the `ticks` and the `slow` counts between two times. */
void board_print_time(struct board_time start, struct board_time stop);
/* The same for 2^21 instructions, which gives the unit. */
void board_print_calibration(void);

/* What each architecture's file provides for board.c, and the reverse. */
uintptr_t board_host(uintptr_t operation, uintptr_t argument);
void board_spin(uint32_t rounds); /* of two instructions each */
void board_start(void);
void board_fault(void);

#endif

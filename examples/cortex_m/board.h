/* The little that the example needs from a board. Here the host provides it, by semihosting. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>

/* Both return 0 if the whole of the buffer was transferred. */
int board_read(const char *path, void *to, size_t bytes);
int board_write(const char *path, const void *from, size_t bytes);

void board_print(const char *text);
void board_print_figure(const char *label, size_t value);

/* The deepest that the stack has been since reset. */
size_t board_stack_bytes(void);

#endif

/* What is the same on every board: starting C, semihosting, and measuring memory. */
#include "board.h"

#include <string.h>

enum { OPEN = 0x01, PRINT = 0x04, WRITE = 0x05, READ = 0x06, SEEK = 0x0A, EXIT = 0x20 };
enum { MODE_READ = 1, MODE_WRITE = 5, PROGRAM_ENDED = 0x20026 };

#define UNTOUCHED 0xA5C3F00Du

/* From board.ld. */
extern char data_start[], data_end[], data_image[], bss_start[], bss_end[], flash_bytes[];
extern uint32_t low_guard[], low_guard_end[], high_guard[], high_guard_end[];
extern uint32_t stack_limit[], stack_top[];

int main(void);

static void finish(uintptr_t status)
{
    uintptr_t request[] = {PROGRAM_ENDED, status};
    for (;;) board_host(EXIT, (uintptr_t)request);
}

void board_print(const char *text) { board_host(PRINT, (uintptr_t)text); }

void board_fail(const char *message)
{
    board_print(message);
    board_print("\n");
    finish(1);
}

void board_fault(void) { board_fail("the processor took a fault"); }

static board_file opened(const char *path, uintptr_t mode)
{
    uintptr_t request[] = {(uintptr_t)path, mode, strlen(path)};
    board_file file = board_host(OPEN, (uintptr_t)request);
    if (file == UINTPTR_MAX) board_print(path), board_fail(" can't be opened");
    return file;
}

board_file board_open(const char *path) { return opened(path, MODE_READ); }
board_file board_create(const char *path) { return opened(path, MODE_WRITE); }

void board_read(board_file file, void *to, size_t bytes)
{
    uintptr_t request[] = {file, (uintptr_t)to, bytes};
    if (bytes && board_host(READ, (uintptr_t)request)) board_fail("a file is too short");
}

void board_write(board_file file, const void *from, size_t bytes)
{
    uintptr_t request[] = {file, (uintptr_t)from, bytes};
    if (bytes && board_host(WRITE, (uintptr_t)request)) board_fail("a file can't be written");
}

void board_seek(board_file file, size_t position)
{
    uintptr_t request[] = {file, position};
    if (board_host(SEEK, (uintptr_t)request)) board_fail("a file has no such position");
}

void board_print_figure(const char *label, size_t value)
{
    char digits[24], *first = digits + sizeof digits;
    *--first = '\0';
    *--first = '\n';
    do *--first = (char)('0' + value % 10);
    while (value /= 10);
    *--first = ' ';
    board_print(label);
    board_print(first);
}

void board_print_time(struct board_time start, struct board_time stop)
{
    board_print_figure("ticks", stop.ticks - start.ticks);
    board_print_figure("slow", stop.slow - start.slow);
}

void board_print_calibration(void)
{
    struct board_time start = board_now();
    board_spin(1 << 20);
    board_print_time(start, board_now());
}

static void paint(volatile uint32_t *word, uintptr_t stop)
{
    for (; (uintptr_t)word < stop; word++) *word = UNTOUCHED;
}

/* The bytes from the first word that was written since it was painted. */
static size_t touched(const volatile uint32_t *word, const uint32_t *stop)
{
    while ((uintptr_t)word < (uintptr_t)stop && *word == UNTOUCHED) word++;
    return (uintptr_t)stop - (uintptr_t)word;
}

void board_print_sizes(void)
{
    board_print_figure("stack", touched(stack_limit, stack_top));
    board_print_figure("statics", (uintptr_t)bss_end - (uintptr_t)data_start);
    board_print_figure("flash", (uintptr_t)flash_bytes);
}

void board_start(void)
{
    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    paint(low_guard, (uintptr_t)low_guard_end);
    paint(high_guard, (uintptr_t)high_guard_end);
    /* This leaves the frames of this function and of `paint`. */
    paint(stack_limit, (uintptr_t)stack_top - 32 * sizeof(void *));
    int status = main();
    if (touched(low_guard, low_guard_end) || touched(high_guard, high_guard_end))
        board_fail("the program wrote outside its memory");
    finish(status != 0);
}

/* Start-up and semihosting for a Cortex-M, with no operating system and no heap. */
#include "board.h"

#include <stdint.h>
#include <string.h>

enum { OPEN = 0x01, CLOSE = 0x02, PRINT = 0x04, WRITE = 0x05, READ = 0x06, EXIT = 0x18 };
enum { MODE_READ = 1, MODE_WRITE = 5, EXIT_SUCCEEDED = 0x20026, EXIT_FAILED = 0x20023 };

#define UNTOUCHED 0xA5C3F00Du

/* From board.ld. */
extern char data_start[], data_end[], data_image[], bss_start[], bss_end[];
extern uint32_t stack_limit[], stack_top[];

int main(void);
void reset(void);

static uintptr_t host(uintptr_t operation, uintptr_t argument)
{
    register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static int transfer(const char *path, uintptr_t mode, uintptr_t operation, uintptr_t buffer,
                    size_t bytes)
{
    uintptr_t opening[] = {(uintptr_t)path, mode, strlen(path)};
    uintptr_t request[] = {host(OPEN, (uintptr_t)opening), buffer, bytes};
    if (request[0] == UINTPTR_MAX) return 1;
    uintptr_t remaining = host(operation, (uintptr_t)request);
    host(CLOSE, (uintptr_t)request);
    return remaining != 0;
}

int board_read(const char *path, void *to, size_t bytes)
{
    return transfer(path, MODE_READ, READ, (uintptr_t)to, bytes);
}

int board_write(const char *path, const void *from, size_t bytes)
{
    return transfer(path, MODE_WRITE, WRITE, (uintptr_t)from, bytes);
}

void board_print(const char *text) { host(PRINT, (uintptr_t)text); }

void board_print_figure(const char *label, size_t value)
{
    char digits[16] = {0}, *first = digits + sizeof digits - 2;
    *first = '\n';
    do *--first = (char)('0' + value % 10);
    while (value /= 10);
    *--first = ' ';
    board_print(label);
    board_print(first);
}

size_t board_stack_bytes(void)
{
    const volatile uint32_t *deepest = stack_limit;
    while (*deepest == UNTOUCHED) deepest++;
    return (uintptr_t)stack_top - (uintptr_t)deepest;
}

static void fault(void)
{
    board_print("fault\n");
    for (;;) host(EXIT, EXIT_FAILED);
}

void reset(void)
{
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: turn the floating-point unit on */
    __asm__ volatile("dsb; isb" ::: "memory");
#endif
    uintptr_t stack_pointer;
    __asm__ volatile("mov %0, sp" : "=r"(stack_pointer));
    for (volatile uint32_t *word = stack_limit; (uintptr_t)word < stack_pointer; word++)
        *word = UNTOUCHED;
    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    host(EXIT, main() == 0 ? EXIT_SUCCEEDED : EXIT_FAILED);
}

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};

#include "turn.h"

int kernel_turn(const struct kernel_turn *p, void *const tensors[])
{
    char *to = tensors[0];
    const char *from = to + p->from, *end = from + p->bytes;
#if defined(__GNUC__) && !defined(__x86_64__) && !defined(__aarch64__)
    /* A small C library moves one byte at a time. */
    struct __attribute__((may_alias)) block { uint32_t a, b, c, d; };
    if (p->from % 4 == 0) {
        for (; end - from >= 16; from += 16, to += 16) {
            struct block moved = *(const struct block *)(const void *)from;
            *(struct block *)(void *)to = moved;
        }
    }
    while (from < end) *to++ = *from++;
#else
    memmove(to, from, (size_t)(end - from));
#endif
    return 0;
}

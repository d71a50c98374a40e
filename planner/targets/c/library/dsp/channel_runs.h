/* channel_runs.h with Arm's DSP extension, four channels at a time. */
#ifndef KERNELS_DSP_CHANNEL_RUNS_H
#define KERNELS_DSP_CHANNEL_RUNS_H

#include "core.h"

#if !HAS_DSP
#include "portable/channel_runs.h"
#else

HOT void add_channels(uint32_t *totals, const int8_t *x, int32_t count)
{
    for (const int8_t *end = x + (count & -4); x != end; x += 4, totals += 4) {
        uint32_t a = totals[0], b = totals[1], c = totals[2], d = totals[3];
        __asm__("sxtab %0, %0, %4\n sxtab %1, %1, %4, ror #8\n"
                "sxtab %2, %2, %4, ror #16\n sxtab %3, %3, %4, ror #24"
                : "+&r"(a), "+&r"(b), "+&r"(c), "+&r"(d)
                : "r"(load_word(x)));
        totals[0] = a, totals[1] = b, totals[2] = c, totals[3] = d;
    }
    for (count &= 3; count; count--) *totals++ += (uint32_t)*x++;
}

HOT void keep_largest(int8_t *largest, const int8_t *x, int32_t count)
{
    for (const int8_t *end = x + (count & -4); x != end; x += 4, largest += 4) {
        uint32_t word;
        __asm__("ssub8 %0, %1, %2\n sel %0, %1, %2"
                : "=&r"(word)
                : "r"(load_word(x)), "r"(load_word(largest))
                : "cc");
        store_word(largest, word);
    }
    for (count &= 3; count; count--, largest++, x++) *largest = *x > *largest ? *x : *largest;
}

#endif
#endif

/* channel_runs.h with Helium. Each loop's tail is predicated. */
#ifndef KERNELS_HELIUM_CHANNEL_RUNS_H
#define KERNELS_HELIUM_CHANNEL_RUNS_H

#include "core.h"

#if !HAS_HELIUM
#include "portable/channel_runs.h"
#else

HOT void add_channels(uint32_t *totals, const int8_t *x, int32_t count)
{
    __asm__ volatile("dlstp.32 lr, %2\n"
                     "1: vldrb.s32 q0, [%1], #4\n vldrw.32 q1, [%0]\n vadd.i32 q0, q0, q1\n"
                     "vstrw.32 q0, [%0], #16\n letp lr, 1b"
                     : "+r"(totals), "+l"(x)
                     : "r"(count)
                     : "lr", "q0", "q1", "memory");
}

HOT void keep_largest(int8_t *largest, const int8_t *x, int32_t count)
{
    __asm__ volatile("dlstp.8 lr, %2\n"
                     "1: vldrb.8 q0, [%1], #16\n vldrb.8 q1, [%0]\n vmax.s8 q0, q0, q1\n"
                     "vstrb.8 q0, [%0], #16\n letp lr, 1b"
                     : "+r"(largest), "+r"(x)
                     : "r"(count)
                     : "lr", "q0", "q1", "memory");
}

#endif
#endif

/* Copying and filling short runs of bytes, as portable/runs.h does, a vector at a time. */
#ifndef KERNELS_HELIUM_RUNS_H
#define KERNELS_HELIUM_RUNS_H

#include "core.h"

#if !HAS_HELIUM
#include "portable/runs.h"
#else

HOT void copy_span(void *to, const void *from, int32_t bytes)
{
    __asm__ volatile("dlstp.8 lr, %2\n"
                     "1: vldrb.8 q0, [%1], #16\n vstrb.8 q0, [%0], #16\n letp lr, 1b"
                     : "+r"(to), "+r"(from)
                     : "r"(bytes)
                     : "lr", "q0", "memory");
}

HOT void move_span(void *to, const void *from, int32_t bytes) { copy_span(to, from, bytes); }

HOT void fill_span(void *to, uint32_t pattern, int32_t bytes)
{
    __asm__ volatile("vdup.32 q0, %1\n dlstp.8 lr, %2\n"
                     "1: vstrb.8 q0, [%0], #16\n letp lr, 1b"
                     : "+r"(to)
                     : "r"(pattern), "r"(bytes)
                     : "lr", "q0", "memory");
}

#endif
#endif

/* dot_bytes.h with Helium. The zero points are taken off afterwards, by each vector's own sum. */
#ifndef KERNELS_HELIUM_DOT_BYTES_H
#define KERNELS_HELIUM_DOT_BYTES_H

#include "core.h"

#if !HAS_HELIUM
#include "portable/dot_bytes.h"
#else

HOT int32_t dot_bytes(const int8_t *x, int32_t x_zero_point, const int8_t *w, int32_t w_zero_point,
                      int32_t count)
{
    /* Sums must be in even registers. */
    register uint32_t sum __asm__("r0") = 0, xs __asm__("r2") = 0, ws __asm__("r4") = 0;
    __asm__("wlstp.8 lr, %5, 2f\n"
            "1: vldrb.8 q0, [%3], #16\n vaddva.s8 %1, q0\n vldrb.8 q1, [%4], #16\n"
            "vmladava.s8 %0, q0, q1\n vaddva.s8 %2, q1\n letp lr, 1b\n2:"
            : "+&r"(sum), "+&r"(xs), "+&r"(ws), "+&r"(x), "+&r"(w)
            : "r"(count)
            : "lr", "q0", "q1", "memory");
    uint32_t centred = xs - (uint32_t)count * (uint32_t)x_zero_point;
    return (int32_t)(sum - (uint32_t)x_zero_point * ws - (uint32_t)w_zero_point * centred);
}

#endif
#endif

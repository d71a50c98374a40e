/* dot_bytes.h with Arm's DSP extension. Values lose their zero points as they are widened. */
#ifndef KERNELS_DSP_DOT_BYTES_H
#define KERNELS_DSP_DOT_BYTES_H

#include "core.h"

#if !HAS_DSP
#include "portable/dot_bytes.h"
#else

HOT uint32_t add_four(uint32_t sum, uint32_t x, uint32_t x_offsets, uint32_t w, uint32_t w_offsets)
{
    uint32_t first, second;
    __asm__("sxtab16 %1, %5, %3\n sxtab16 %2, %6, %4\n smlad %0, %1, %2, %0\n"
            "sxtab16 %1, %5, %3, ror #8\n sxtab16 %2, %6, %4, ror #8\n smlad %0, %1, %2, %0"
            : "+&r"(sum), "=&r"(first), "=&r"(second)
            : "r"(x), "r"(w), "r"(x_offsets), "r"(w_offsets));
    return sum;
}

HOT int32_t dot_bytes(const int8_t *x, int32_t x_zero_point, const int8_t *w, int32_t w_zero_point,
                      int32_t count)
{
    const uint32_t x_offsets = (uint16_t)-x_zero_point * 0x10001u;
    const uint32_t w_offsets = (uint16_t)-w_zero_point * 0x10001u;
    uint32_t sum = 0;
    for (const int8_t *end = x + (count & -16); x != end; x += 16, w += 16) {
        UNROLLED for (int i = 0; i < 16; i += 4) sum =
            add_four(sum, load_word(x + i), x_offsets, load_word(w + i), w_offsets);
    }
    for (count &= 15; count; count--)
        sum += (uint32_t)((*x++ - x_zero_point) * (*w++ - w_zero_point));
    return (int32_t)sum;
}

#endif
#endif

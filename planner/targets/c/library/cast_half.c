#include "cast_half.h"

#include "half.h"

static uint32_t rounded_shift(uint32_t x, uint32_t count)
{
    return (x + (1u << (count - 1)) - 1 + (x >> count & 1)) >> count;
}

static uint32_t to_half(uint32_t size)
{
    if (size > FLOAT_INFINITY) return HALF_INFINITY | 0x200u;
    if (size >= (127u + 16) << 23) return HALF_INFINITY;
    if (size >= (127u - 14) << 23) return rounded_shift(size - REBIAS, 13);
    if (size < (127u - 25) << 23) return 0;
    return rounded_shift((size & 0x7fffffu) | 0x800000u, 126 - (size >> 23));
}

static uint32_t to_bfloat(uint32_t size)
{
    return size > FLOAT_INFINITY ? 0x7fc0u : rounded_shift(size, 16);
}

/* The result may overlap the operand, so both are moved as bytes. */
static void convert(const struct kernel_cast_half *p, void *const tensors[], ptrdiff_t x,
                    ptrdiff_t y)
{
    uint16_t half;
    uint32_t word;
    if (p->widens) {
        memcpy(&half, (const char *)tensors[0] + 2 * x, 2);
        word = p->is_bfloat ? (uint32_t)half << 16 : from_half(half);
        memcpy((char *)tensors[1] + 4 * y, &word, 4);
        return;
    }
    memcpy(&word, (const char *)tensors[0] + 4 * x, 4);
    uint32_t size = word & 0x7fffffffu;
    half = (uint16_t)((word >> 16 & 0x8000u) | (p->is_bfloat ? to_bfloat(size) : to_half(size)));
    memcpy((char *)tensors[1] + 2 * y, &half, 2);
}

int kernel_cast_half(const struct kernel_cast_half *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        ptrdiff_t x = walk_offset(&at, p->x), y = walk_offset(&at, p->y);
        for (ptrdiff_t i = 0; i < p->shape[WALK_LAST]; i++)
            convert(p, tensors, x + i * p->x[WALK_LAST], y + i * p->y[WALK_LAST]);
    } while (walk_next(&at, p->shape));
    return 0;
}

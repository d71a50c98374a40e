#include "turn.h"

#include "bytes.h"

int kernel_turn(const struct kernel_turn *p, void *const tensors[])
{
    move_bytes(tensors[0], (const char *)tensors[0] + p->from, (size_t)p->bytes);
    return 0;
}

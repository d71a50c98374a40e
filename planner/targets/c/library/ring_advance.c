#include "ring_advance.h"

int kernel_ring_advance(const struct kernel_ring_advance *p, void *const tensors[])
{
    *(uint32_t *)tensors[1] = (*(const uint32_t *)tensors[0] + p->hop) % p->size;
    return 0;
}

#include "range.h"

int kernel_range(const struct kernel_range *p, void *const tensors[])
{
    for (int32_t i = 0; i < p->count; i++)
        store_integer(tensors[0], i, p->element, p->start + (int64_t)i * p->step);
    return 0;
}

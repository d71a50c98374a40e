#include "gather.h"

int kernel_gather(const struct kernel_gather *p, void *const tensors[])
{
    const char *x = tensors[0];
    char *y = tensors[2];
    for (ptrdiff_t block = 0; block < (ptrdiff_t)p->batches * p->outer; block++) {
        ptrdiff_t first = block / p->outer * p->picks;
        for (int32_t pick = 0; pick < p->picks; pick++, y += p->slice_bytes) {
            int64_t index = load_integer(tensors[1], first + pick, p->index_element);
            if (index < -p->choices || index >= p->choices) return 1;
            if (index < 0) index += p->choices;
            ptrdiff_t slice = block * p->choices + (ptrdiff_t)index;
            memcpy(y, x + slice * p->slice_bytes, (size_t)p->slice_bytes);
        }
    }
    return 0;
}

#include "gather.h"

int kernel_gather(const struct kernel_gather *p, void *const tensors[])
{
    const char *x = tensors[0];
    char *y = tensors[2];
    for (ptrdiff_t block = 0; block < (ptrdiff_t)p->batches * p->outer; block++) {
        ptrdiff_t next_index = block / p->outer * p->picks * p->axes;
        for (int32_t pick = 0; pick < p->picks; pick++, y += p->slice_bytes) {
            ptrdiff_t slice = block;
            for (int32_t axis = 0; axis < p->axes; axis++) {
                int64_t index = load_integer(tensors[1], next_index++, p->index_element);
                int32_t choices = p->choices[axis];
                if (index < -choices || index >= choices) return 1;
                slice = slice * choices + (ptrdiff_t)(index < 0 ? index + choices : index);
            }
            memcpy(y, x + slice * p->slice_bytes, (size_t)p->slice_bytes);
        }
    }
    return 0;
}

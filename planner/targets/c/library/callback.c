#include "callback.h"

int kernel_callback(const struct kernel_callback *p, void *const tensors[])
{
    const struct kernel_stream *stream = tensors[0];
    for (ptrdiff_t i = 0; i < p->counts[0]; i++) {
        for (ptrdiff_t j = 0; j < p->counts[1]; j++) {
            size_t offset = (size_t)(p->offset + i * p->stream[0] + j * p->stream[1]);
            char *at = (char *)tensors[1] + i * p->tensor[0] + j * p->tensor[1];
            size_t bytes = (size_t)p->bytes;
            if (p->is_write ? stream->write(stream->context, p->index, offset, bytes, at)
                            : stream->read(stream->context, p->index, offset, bytes, at))
                return 3;
        }
    }
    return 0;
}

/* Asks the caller for runs of an input's bytes, or hands it runs of an output's.
 * Tensors: the stream, and where the bytes are in the arena. Strides count bytes. */
#ifndef KERNELS_CALLBACK_H
#define KERNELS_CALLBACK_H

#include "common.h"

struct kernel_stream {
    int (*read)(void *context, int input, size_t offset, size_t nbytes, void *to);
    int (*write)(void *context, int output, size_t offset, size_t nbytes, const void *from);
    void *context;
};

struct kernel_callback {
    int32_t is_write, index, offset, bytes;
    int32_t counts[2], stream[2], tensor[2];
};

/* Returns 3 if a callback ends the run. */
int kernel_callback(const struct kernel_callback *p, void *const tensors[]);

#endif

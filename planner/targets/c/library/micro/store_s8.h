/* Turns the int32 sums of a block of pixels and channels into int8 results. */
#ifndef KERNELS_STORE_S8_H
#define KERNELS_STORE_S8_H

#include "scaling.h"

void kernel_store_s8(const struct block *block);

#endif

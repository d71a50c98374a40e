/* The sum of (x - x_zero_point) * (w - w_zero_point) over int8 vectors, wrapping at 32 bits. */
#include "portable/dot_bytes.h"

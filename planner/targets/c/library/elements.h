/* One element of a type that is only known at run time, for kernels that are never hot. */
#ifndef KERNELS_ELEMENTS_H
#define KERNELS_ELEMENTS_H

#include "common.h"

enum element {
    ELEMENT_BOOL,
    ELEMENT_INT8,
    ELEMENT_UINT8,
    ELEMENT_INT16,
    ELEMENT_UINT16,
    ELEMENT_INT32,
    ELEMENT_UINT32,
    ELEMENT_INT64,
    ELEMENT_FLOAT32,
    ELEMENT_FLOAT64 /* only where a kernel says so */
};

INLINE int64_t load_integer(const void *from, ptrdiff_t index, int32_t element)
{
    switch (element) {
    case ELEMENT_BOOL: return ((const uint8_t *)from)[index] != 0;
    case ELEMENT_INT8: return ((const int8_t *)from)[index];
    case ELEMENT_UINT8: return ((const uint8_t *)from)[index];
    case ELEMENT_INT16: return ((const int16_t *)from)[index];
    case ELEMENT_UINT16: return ((const uint16_t *)from)[index];
    case ELEMENT_INT32: return ((const int32_t *)from)[index];
    case ELEMENT_UINT32: return ((const uint32_t *)from)[index];
    default: return ((const int64_t *)from)[index];
    }
}

/* A value that is out of range wraps. The result may overlap an operand of another type, and
 * memcpy keeps the compiler from moving this store across a load of that. */
INLINE void store_integer(void *to, ptrdiff_t index, int32_t element, int64_t value)
{
    uint8_t *bytes = to;
    uint16_t half = (uint16_t)value;
    uint32_t word = (uint32_t)value;
    switch (element) {
    case ELEMENT_BOOL: bytes[index] = value != 0; break;
    case ELEMENT_INT8:
    case ELEMENT_UINT8: bytes[index] = (uint8_t)value; break;
    case ELEMENT_INT16:
    case ELEMENT_UINT16: memcpy(bytes + 2 * index, &half, 2); break;
    case ELEMENT_INT32:
    case ELEMENT_UINT32: memcpy(bytes + 4 * index, &word, 4); break;
    default: memcpy(bytes + 8 * index, &value, 8);
    }
}

INLINE void store_float(void *to, ptrdiff_t index, float value)
{
    memcpy((uint8_t *)to + 4 * index, &value, 4);
}

#endif

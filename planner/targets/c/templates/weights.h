/* ${banner} */
#ifndef ${name}_WEIGHTS_H_INCLUDED
#define ${name}_WEIGHTS_H_INCLUDED

#include <stdint.h>

/* Every constant, packed as its kernel reads it. The gaps align large members to cache lines. */
struct ${name}_weights {
@if identity
    uint8_t identity[${identity_bytes}];
    uint32_t crc; /* the CRC-32 of all that follows */
@end
${members}
};

@if identity
/* A hash of the code that reads the weights. */
#define ${NAME}_WEIGHTS_IDENTITY \
${identity}
@else
extern const struct ${name}_weights ${name}_weights;
@end
@if is_bytes

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "These weights are little-endian. Export the model with --weights source."
#endif
@end

#endif

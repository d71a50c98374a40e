/* ${banner} */
#ifndef ${name}_WEIGHTS_H_INCLUDED
#define ${name}_WEIGHTS_H_INCLUDED

#include <stdint.h>

/* Every constant, packed as its kernel reads it. The gaps align large members to cache lines. */
struct ${name}_weights {
${members}
};

extern const struct ${name}_weights ${name}_weights;

#endif

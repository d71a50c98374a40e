/* ${banner} */
#include "${name}_weights.h"

#include <math.h>

#if defined(__GNUC__)
__attribute__((aligned(${alignment})))
#endif
const struct ${name}_weights ${name}_weights = {
${members}
};

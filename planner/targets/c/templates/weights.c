/* ${banner} */
#include "${name}_weights.h"

#include <math.h>

@if section
__attribute__((aligned(${alignment}), section("${section}")))
@else
#if defined(__GNUC__)
__attribute__((aligned(${alignment})))
#endif
@end
const struct ${name}_weights ${name}_weights = {
${members}
};

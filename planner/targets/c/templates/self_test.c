/* ${banner}
 *
 * Seeded inputs, and the outputs that the planner's reference kernels gave for them. To save flash,
 * an input repeats its array, and of a large output only evenly spaced elements are compared. */
#include "${name}.h"

#include <math.h>
#include <string.h>

${arrays}
static void fill(void *to, size_t offset, size_t nbytes, const void *pattern, size_t period)
{
    for (size_t i = 0; i < nbytes; i++)
        ((uint8_t *)to)[i] = ((const uint8_t *)pattern)[(offset + i) % period];
}

@if has_halves
static float widened(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = ldexpf((float)(exponent ? fraction + 1024 : 2 * fraction), exponent - 25);
    return half >> 15 ? -size : size;
}

@end
${comparisons}int ${name}_self_test(${parameters})
{
    int status;
${runs}
    ${reset};
    return 0;
}

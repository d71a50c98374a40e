/* ${banner}
 *
 * Seeded inputs, and the outputs that the planner's reference kernels gave for them. To save flash,
 * an input repeats its array, and of a large output only evenly spaced elements are compared. */
#include "${name}.h"

#include <math.h>
#include <string.h>

${arrays}
@if fills
static void fill(void *to, size_t offset, size_t nbytes, const void *pattern, size_t period)
{
    for (size_t i = 0; i < nbytes; i++)
        ((uint8_t *)to)[i] = ((const uint8_t *)pattern)[(offset + i) % period];
}

@end
@if has_halves
static float widened(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = ldexpf((float)(exponent ? fraction + 1024 : 2 * fraction), exponent - 25);
    return half >> 15 ? -size : size;
}

@end
${comparisons}
@if is_stream
struct seeded_input {
    const void *pattern;
    size_t period;
};

struct right_output {
    int (*is_near)(const void *, size_t, const void *, size_t, float);
    size_t element_bytes, step;
    const void *values;
    float tolerance;
};

struct seeded_run {
    const struct seeded_input *inputs;
    const struct right_output *outputs;
    size_t bytes_to_come;
};

static int give(void *context, int input, size_t offset, size_t nbytes, void *to)
{
    const struct seeded_input *seeded = &((struct seeded_run *)context)->inputs[input];
    fill(to, offset, nbytes, seeded->pattern, seeded->period);
    return 0;
}

static int compare(void *context, int output, size_t offset, size_t nbytes, const void *from)
{
    struct seeded_run *run = context;
    const struct right_output *right = &run->outputs[output];
    size_t size = right->element_bytes, spacing = right->step * size;
    size_t first = (offset + spacing - 1) / spacing, stop = (offset + nbytes + spacing - 1) / spacing;
    run->bytes_to_come -= nbytes;
    return first < stop &&
           !right->is_near((const char *)from + (first * spacing - offset), right->step,
                           (const char *)right->values + first * size, stop - first,
                           right->tolerance);
}

@end
int ${name}_self_test(${parameters})
{
    int status;
${runs}
    ${reset};
    return 0;
}

static const word *const steps[] = {
${steps}
    NULL
};

/* Runs steps [first, stop), so that a checked run can look at the arena between them. */
int ${name}_execute(void *arena, void *state, const void *weights, const void *const inputs[],
                  void *const outputs[], int first, int stop)
{
@if variable_count
    ptrdiff_t v[VARIABLE_COUNT] = {0};
    const struct memory memory = {arena, state, weights, inputs, outputs, v};
@else
    const struct memory memory = {arena, state, weights, inputs, outputs};
@end
    int status = 0;
    for (int step = first; step < stop && status == 0; step++)
        status = execute(steps[step], &memory);
    return status;
}

static const word *const steps[] = {
${steps}
    NULL
};

/* Runs steps [first, stop), so that a checked run can look at the arena between them. */
int ${name}_execute(void *const parts[], void *state, const void *weights,
                  const void *const inputs[], void *const outputs[], int first, int stop${more})
{
@if variable_count
    ptrdiff_t v[VARIABLE_COUNT] = {0};
@end
@if dim_count
    for (int i = 0; i < ${dim_count}; i++) v[i] = dims[i];
@end
    const struct memory memory = {
        .arena = parts[0], .state = state, .weights = weights, .inputs = inputs, .outputs = outputs,
@if variable_count
        .v = v,
@end
@if has_loops
        .watch = watch,
@end
@if memory_count
        .memories = parts,
@end
    };
    int status = 0;
    for (int step = first; step < stop && status == 0; step++)
        status = execute(steps[step], &memory);
    return status;
}

static const word *const steps[] = {
${steps}
    NULL
};

/* Runs steps [first, stop), so that a checked run can look at the arena between them. */
int ${name}_execute(void *arena, void *state, const void *weights, const void *const inputs[],
                  void *const outputs[], int first, int stop)
{
    const struct memory memory = {arena, state, weights, inputs, outputs};
    for (int step = first; step < stop; step++)
        if (execute(steps[step], &memory) != 0) return 1;
    return 0;
}

int ${name}_execute(void *arena, void *state, const void *weights, const void *const inputs[],
                  void *const outputs[])
{
    const struct memory memory = {arena, state, weights, inputs, outputs};
    return execute(run_calls, &memory);
}

int ${name}_run_io(void *arena, void *state, const void *const inputs[], void *const outputs[])
{
    const struct memory memory = {arena, state, &${name}_weights, inputs, outputs};
    if (!are_usable(arena, state)) return 2;
${checks}
    return execute(run_calls, &memory);
}

void *${name}_input(void *arena, int index)
{
    switch (index) {
${input_cases}
    default: return (void)arena, NULL;
    }
}

const void *${name}_output(void *arena, int index)
{
    switch (index) {
${output_cases}
    default: return (void)arena, NULL;
    }
}

int ${name}_run(void *arena, void *state)
{
    const struct memory memory = {arena, state, &${name}_weights, NULL, NULL};
    return are_usable(arena, state) ? execute(run_calls, &memory) : 2;
}

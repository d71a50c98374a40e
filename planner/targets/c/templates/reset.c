static int is_usable(const void *memory, size_t bytes, size_t alignment)
{
    return bytes == 0 || (memory != NULL && (uintptr_t)memory % alignment == 0);
}

static int are_usable(const void *arena, const void *state)
{
    return is_usable(arena, ${NAME}_ARENA_BYTES, ${NAME}_ARENA_ALIGN) &&
           is_usable(state, ${NAME}_STATE_BYTES, ${NAME}_ARENA_ALIGN);
}

void ${name}_reset(void *state)
{
    const struct memory memory = {NULL, state, &${name}_weights, NULL, NULL};
    if (is_usable(state, ${NAME}_STATE_BYTES, ${NAME}_ARENA_ALIGN)) execute(reset_calls, &memory);
}


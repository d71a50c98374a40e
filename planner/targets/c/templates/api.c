static int is_usable(const void *memory, size_t bytes, size_t alignment)
{
    return bytes == 0 || (memory != NULL && (uintptr_t)memory % alignment == 0);
}

@if is_external
static int are_ours(const void *weights)
{
    static const uint8_t identity[] = ${NAME}_WEIGHTS_IDENTITY;
    return is_usable(weights, 1, ${NAME}_WEIGHTS_ALIGN) &&
           memcmp(weights, identity, sizeof identity) == 0;
}

int ${name}_check_weights(const void *weights, size_t nbytes)
{
    const struct ${name}_weights *blob = weights;
    uint32_t crc = UINT32_MAX;
    if (nbytes < ${NAME}_WEIGHTS_BYTES || !are_ours(weights)) return ${NAME}_WRONG_WEIGHTS;
    for (size_t i = offsetof(struct ${name}_weights, crc) + 4; i < ${NAME}_WEIGHTS_BYTES; i++) {
        crc ^= ((const uint8_t *)weights)[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    }
    return ~crc == blob->crc ? 0 : ${NAME}_WRONG_WEIGHTS;
}

int ${name}_reset(void *state, const void *weights)
{
    const struct memory memory = {.state = state, .weights = weights};
    if (!is_usable(state, ${NAME}_STATE_BYTES, ${NAME}_ARENA_ALIGN)) return ${NAME}_BAD_MEMORY;
    return are_ours(weights) ? execute(reset_calls, &memory) : ${NAME}_WRONG_WEIGHTS;
}
@else
void ${name}_reset(void *state)
{
    const struct memory memory = {.state = state, .weights = &${name}_weights};
    if (is_usable(state, ${NAME}_STATE_BYTES, ${NAME}_ARENA_ALIGN)) execute(reset_calls, &memory);
}
@end

${dim_functions}${finders}int ${name}_${run}(${parameters})
{
@if variable_count
    ptrdiff_t v[VARIABLE_COUNT] = {0};
@end
@if is_stream
    const struct ${library}_kernel_stream stream = {read, write, context};
    const void *const streams[] = {&stream};
@end
    const struct memory memory = {
${members}
    };
${checks}
    return execute(run_calls, &memory);
}
@if yields

int ${name}_${run}_some(${parameters}, struct ${name}_progress *progress)
{
    if (!progress || progress->position >= sizeof run_calls / sizeof(word))
        return ${NAME}_BAD_MEMORY;
@if variable_count
    ptrdiff_t *v = progress->v;
@end
@if is_stream
    const struct ${library}_kernel_stream stream = {read, write, context};
    const void *const streams[] = {&stream};
@end
    const struct memory memory = {
${members}
    };
    const word *next = run_calls + progress->position;
    int status = 0, has_worked = 0;
    if (progress->position == 0) {
${inner_checks}
    }
    while (*next != END && status == 0 && !has_worked) {
        has_worked = (*next & 63) >= FIRST_KERNEL;
        status = advance(run_calls, &next, &memory);
    }
    progress->position = *next != END && status == 0 ? (size_t)(next - run_calls) : 0;
    return *next != END && status == 0 ? ${NAME}_UNFINISHED : status;
}
@end

/* A descriptor of ${kernel} is completed on the stack, with the fields that can change. */
OWN_FRAME int call_${kernel}(word index, void *const tensors[], const struct memory *memory)
{
    struct ${function} d = ${kernel}[index];
@if has_numbers
    const int32_t *n = *tensors++;
@end
@if has_variables
    const ptrdiff_t *v = memory->v;
@else
    (void)memory;
@end
    switch (index) {
${cases}
    default: break;
    }
    return ${function}(&d, tensors);
}


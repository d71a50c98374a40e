${signature}
{
@if dim_count
    ptrdiff_t v[VARIABLE_COUNT];
    if (!load_dims(v, dims)) return NULL;
@end
    switch (index) {
${cases}
    default: return (void)${arena}, NULL;
    }
}


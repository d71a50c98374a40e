/* Checks the dimensions that a caller gives, and makes them the first variables. */
static int load_dims(ptrdiff_t v[], const int32_t dims[])
{
    if (!dims) return 0;
${loads}
    return 1;
}

@if counters
/* How many positions of the caches along this dimension are filled, or -1 if it has none. */
static int32_t filled_length(const void *state, int dim)
{
    int32_t length = -1;
    switch (dim) {
${counters}
    default: break;
    }
    return length;
}

static int are_filled(const void *state, const int32_t dims[])
{
    for (int dim = 0; dim < ${NAME}_DIM_COUNT; dim++)
        if (filled_length(state, dim) >= 0 && dims[dim] > filled_length(state, dim)) return 0;
    return 1;
}

void ${name}_cache_lengths(const void *state, int32_t dims[])
{
    for (int dim = 0; dim < ${NAME}_DIM_COUNT; dim++)
        if (filled_length(state, dim) >= 0) dims[dim] = filled_length(state, dim);
}

@end

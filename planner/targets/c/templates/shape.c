ptrdiff_t ${name}_${role}_shape(int index, const int32_t dims[], int32_t shape[])
{
    ptrdiff_t v[VARIABLE_COUNT];
    int32_t unwanted[${most_axes}];
    if (!load_dims(v, dims)) return -1;
    if (!shape) shape = unwanted;
    switch (index) {
${cases}
    default: return -1;
    }
}


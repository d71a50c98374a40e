static int is_near_${type}(const void *output, size_t step, const void *right, size_t count,
                        float tolerance)
{
    for (size_t i = 0; i < count; i++) {
        ${type} a = ((const ${type} *)output)[i * step], b = ((const ${type} *)right)[i];
@if is_float
        if (isnan(a) && isnan(b)) continue;
@end
        if (a != b && !(fabsf(${difference}) < tolerance)) return 0;
    }
    return 1;
}


#include "resize.h"

static float blend_floats(const float *x, const ptrdiff_t corners[4], float down, float across)
{
    return (x[corners[0]] * (1 - across) + x[corners[1]] * across) * (1 - down) +
           (x[corners[2]] * (1 - across) + x[corners[3]] * across) * down;
}

/* Without a rescale, halves round away from zero. */
static int64_t blend_integers(const struct kernel_resize *p, const void *x,
                              const ptrdiff_t corners[4], int32_t down, int32_t across)
{
    int32_t one = 1 << p->share_bits;
    int64_t sum = 0;
    for (int i = 0; i < 4; i++)
        sum += (load_integer(x, corners[i], p->element) - p->x_zero_point) *
               (i / 2 ? down : one - down) * (i % 2 ? across : one - across);
    if (p->rescale.in_floats) return rescaled(&p->rescale, sum);
    return (sum + (int64_t)one * one / 2 - (sum < 0)) >> 2 * p->share_bits;
}

static void resize_pixel(const struct kernel_resize *p, void *const tensors[],
                         const struct pixel *at)
{
    const int32_t *rows = (const int32_t *)tensors[2] + 2 * at->row;
    const int32_t *columns = (const int32_t *)tensors[3] + 2 * at->column;
    ptrdiff_t corners[4], to = image_offset(&p->y, at), bytes = p->element_bytes;
    for (int i = 0; i < 4; i++) {
        struct pixel from = {at->image, min_i32(rows[i / 2], p->last_row),
                             min_i32(columns[i % 2], p->last_column)};
        corners[i] = image_offset(&p->x, &from);
    }
    for (int32_t channel = 0; channel < p->channels; channel++, to += p->y.channel) {
        if (!tensors[4]) {
            memcpy((char *)tensors[1] + to * bytes, (const char *)tensors[0] + corners[0] * bytes,
                   (size_t)bytes);
        } else if (p->element == ELEMENT_FLOAT32) {
            const float *down = tensors[4], *across = tensors[5];
            store_float(tensors[1], to,
                        blend_floats(tensors[0], corners, down[at->row], across[at->column]));
        } else {
            const int32_t *down = tensors[4], *across = tensors[5];
            store_integer(tensors[1], to, p->element,
                          blend_integers(p, tensors[0], corners, down[at->row], across[at->column]));
        }
        for (int i = 0; i < 4; i++) corners[i] += p->x.channel;
    }
}

int kernel_resize(const struct kernel_resize *p, void *const tensors[])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows, p->columns))
        resize_pixel(p, tensors, &at);
    return 0;
}

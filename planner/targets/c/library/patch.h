/* The part of one window that is inside the image, for kernels that keep channels apart. */
#ifndef KERNELS_PATCH_H
#define KERNELS_PATCH_H

#include "window.h"

struct patch {
    int32_t rows, columns;
    ptrdiff_t x;   /* the offset of its first input */
    ptrdiff_t tap; /* the index of that input's tap, in the whole window */
};

INLINE struct patch patch_at(const struct window_axis *row_axis,
                             const struct window_axis *column_axis, const struct image_strides *x,
                             const struct pixel *at)
{
    struct taps rows = window_taps(row_axis, at->row);
    struct taps columns = window_taps(column_axis, at->column);
    if (rows.first == rows.stop || columns.first == columns.stop) return (struct patch){0, 0, 0, 0};
    struct pixel corner = {at->image, rows.origin + rows.first * row_axis->dilation,
                           columns.origin + columns.first * column_axis->dilation};
    return (struct patch){rows.stop - rows.first, columns.stop - columns.first,
                          image_offset(x, &corner), rows.first * column_axis->size + columns.first};
}

/* How many pixels in a row, from this one on, have the same part of their windows inside. */
INLINE int32_t patches_alike(const struct window_axis *column_axis, const struct patch *patch,
                             const struct pixel *at)
{
    return patch->columns == column_axis->size ? whole_windows(column_axis, at->column) : 1;
}

#endif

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
    struct pixel corner = {at->image, rows.origin + rows.first * row_axis->dilation,
                           columns.origin + columns.first * column_axis->dilation};
    return (struct patch){rows.stop - rows.first, columns.stop - columns.first,
                          image_offset(x, &corner), rows.first * column_axis->size + columns.first};
}

#endif

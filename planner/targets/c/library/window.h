/* A window that slides over an image. */
#ifndef KERNELS_WINDOW_H
#define KERNELS_WINDOW_H

#include "common.h"

struct window_axis {
    int32_t inputs, outputs, size, stride, dilation, before;
};

struct image_strides {
    int32_t batch, row, column, channel;
};

/* The taps [first, stop) of one window that lie inside the image. Tap 0 is at `origin`. */
struct taps {
    int32_t origin, first, stop;
};

INLINE int32_t window_origin(const struct window_axis *axis, int32_t output)
{
    return output * axis->stride - axis->before;
}

INLINE int window_is_inside(const struct window_axis *axis, int32_t origin)
{
    return origin >= 0 && origin + (axis->size - 1) * axis->dilation < axis->inputs;
}

/* How many windows in a row are inside the image, from this one on, which is. */
INLINE int32_t whole_windows(const struct window_axis *axis, int32_t output)
{
    int32_t room =
        axis->inputs - 1 - window_origin(axis, output) - (axis->size - 1) * axis->dilation;
    return min_i32(room / axis->stride + 1, axis->outputs - output);
}

INLINE int window_holds(const struct window_axis *axis, int32_t position)
{
    return (uint32_t)position < (uint32_t)axis->inputs;
}

/* The taps whose positions are in [low, high). */
INLINE struct taps taps_between(const struct window_axis *axis, int32_t output, int32_t low,
                                int32_t high)
{
    struct taps taps = {window_origin(axis, output), 0, axis->size};
    if (taps.origin >= low && taps.origin + (axis->size - 1) * axis->dilation < high) return taps;
    while (taps.first < taps.stop && taps.origin + taps.first * axis->dilation < low) taps.first++;
    while (taps.first < taps.stop && taps.origin + (taps.stop - 1) * axis->dilation >= high)
        taps.stop--;
    return taps;
}

INLINE struct taps window_taps(const struct window_axis *axis, int32_t output)
{
    return taps_between(axis, output, 0, axis->inputs);
}

/* How far outside the image an average still counts positions. */
struct counted_padding {
    int32_t before, after;
};

INLINE int32_t counted_taps(const struct window_axis *axis, struct counted_padding padding,
                            int32_t output)
{
    struct taps taps = taps_between(axis, output, -padding.before, axis->inputs + padding.after);
    return taps.stop - taps.first;
}

INLINE ptrdiff_t pixel_offset(const struct image_strides *strides, int32_t row, int32_t column)
{
    return (ptrdiff_t)row * strides->row + (ptrdiff_t)column * strides->column;
}

/* Visits every pixel of a batch of images in order. */
struct pixel {
    int32_t image, row, column;
};

INLINE ptrdiff_t image_offset(const struct image_strides *strides, const struct pixel *at)
{
    return (ptrdiff_t)at->image * strides->batch + pixel_offset(strides, at->row, at->column);
}

INLINE void pixel_next(struct pixel *at, int32_t rows, int32_t columns)
{
    if (++at->column < columns) return;
    at->column = 0;
    if (++at->row < rows) return;
    at->row = 0;
    at->image++;
}

#endif

#include "pool_int.h"

#include "bytes.h"
#include "channel_runs.h"
#include "patch.h"
#include "rescale.h"

INLINE int32_t pooled(const struct kernel_pool_int *p, const void *x, const struct patch *patch,
                      int32_t channel, int32_t element)
{
    uint32_t sum = 0;
    int32_t largest = p->low;
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = patch->x + (ptrdiff_t)channel * p->x.channel +
                         pixel_offset(&p->x, row * p->rows.dilation, 0);
        for (int32_t column = 0; column < patch->columns; column++) {
            int32_t value = (int32_t)load_integer(x, from, element);
            sum += (uint32_t)value;
            largest = max_i32(largest, value);
            from += (ptrdiff_t)p->columns.dilation * p->x.column;
        }
    }
    return p->is_average ? rounded_mean((int32_t)sum, patch->rows * patch->columns) : largest;
}

#define WIDTH 128

/* Up to WIDTH dense int8 channels of one pixel. */
OWN_FRAME void pool_channels(const struct kernel_pool_int *p, const struct patch *patch,
                             const int8_t *x, int8_t *y, int32_t width)
{
    const int32_t count = patch->rows * patch->columns, low = p->low, high = p->high;
    const ptrdiff_t step = (ptrdiff_t)p->columns.dilation * p->x.column;
    uint32_t totals[WIDTH];
    int8_t *largest = (int8_t *)totals;
    if (p->is_average) set_bytes(totals, 0, sizeof *totals * (size_t)width);
    else set_bytes(largest, (uint8_t)low, (size_t)width);
    for (int32_t row = 0; row < patch->rows; row++) {
        ptrdiff_t from = pixel_offset(&p->x, row * p->rows.dilation, 0);
        for (int32_t column = 0; column < patch->columns; column++, from += step) {
            if (p->is_average) add_channels(totals, x + from, width);
            else keep_largest(largest, x + from, width);
        }
    }
    if (p->is_average) {
        for (int32_t i = 0; i < width; i++)
            y[i] = (int8_t)clamp_i32(rounded_mean((int32_t)totals[i], count), low, high);
    } else if (high < INT8_MAX) {
        for (int32_t i = 0; i < width; i++) y[i] = (int8_t)min_i32(largest[i], high);
    } else {
        move_bytes(y, largest, (size_t)width);
    }
}

int kernel_pool_int(const struct kernel_pool_int *p, void *const tensors[])
{
    struct pixel at = {0, 0, 0};
    for (; at.image < p->images; pixel_next(&at, p->rows.outputs, p->columns.outputs)) {
        struct patch patch = patch_at(&p->rows, &p->columns, &p->x, &at);
        if (p->element == ELEMENT_INT8 && p->x.channel == 1 && p->y.channel == 1 &&
            patch.rows * patch.columns > 0) {
            const int8_t *x = (const int8_t *)tensors[0] + patch.x;
            int8_t *y = (int8_t *)tensors[1] + image_offset(&p->y, &at);
            for (int32_t first = 0; first < p->channels; first += WIDTH)
                pool_channels(p, &patch, x + first, y + first, min_i32(p->channels - first, WIDTH));
            continue;
        }
        for (int32_t channel = 0; channel < p->channels; channel++) {
            int32_t value = p->element == ELEMENT_INT8
                                ? pooled(p, tensors[0], &patch, channel, ELEMENT_INT8)
                                : pooled(p, tensors[0], &patch, channel, p->element);
            ptrdiff_t to = image_offset(&p->y, &at) + (ptrdiff_t)channel * p->y.channel;
            store_integer(tensors[1], to, p->element, clamp_i32(value, p->low, p->high));
        }
    }
    return 0;
}

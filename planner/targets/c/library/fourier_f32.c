#include "fourier_f32.h"

struct pair {
    float real, imaginary;
};

/* One pass of Stockham's method. `from` holds the transforms of `done` points, one after another,
 * of the signal's interleaved parts. Each `radix` of those are joined into one. */
static void join(const struct pair *from, struct pair *to, const struct pair *roots,
                 ptrdiff_t length, ptrdiff_t done, ptrdiff_t radix)
{
    ptrdiff_t parts = length / (done * radix);
    for (ptrdiff_t part = 0; part < parts; part++)
        for (ptrdiff_t k = 0, own = 0; k < done * radix; k++, own = own + 1 < done ? own + 1 : 0) {
            struct pair sum = from[part * done + own];
            for (ptrdiff_t term = 1, turn = 0; term < radix; term++) {
                turn += k * parts;
                turn -= turn < length ? 0 : length;
                struct pair x = from[(part + term * parts) * done + own], w = roots[turn];
                sum.real += x.real * w.real - x.imaginary * w.imaginary;
                sum.imaginary += x.real * w.imaginary + x.imaginary * w.real;
            }
            *to++ = sum;
        }
}

static void load_row(const struct kernel_fourier_f32 *p, const float *x, ptrdiff_t first,
                     struct pair *row)
{
    memset(row, 0, (size_t)p->length * sizeof *row);
    for (ptrdiff_t i = 0; i < p->inputs; i++) {
        const float *number = x + first + i * p->x[WALK_LAST];
        float weight = p->is_mirrored && i > 0 && 2 * i < p->length ? 2 * p->scale : p->scale;
        row[i].real = weight * number[0];
        if (p->has_imaginary_x) row[i].imaginary = weight * number[p->x_imaginary];
    }
}

int kernel_fourier_f32(const struct kernel_fourier_f32 *p, void *const tensors[])
{
    struct walk at = WALK_START;
    do {
        struct pair *row = tensors[3], *other = row + p->length;
        load_row(p, tensors[0], walk_offset(&at, p->x), row);
        for (ptrdiff_t done = 1, radix = 2; done < p->length; done *= radix) {
            while (p->length / done % radix != 0) radix++;
            struct pair *joined = other;
            join(row, joined, tensors[2], p->length, done, radix);
            other = row, row = joined;
        }
        float *y = (float *)tensors[1] + walk_offset(&at, p->y);
        for (ptrdiff_t i = 0; i < p->outputs; i++) {
            y[i * p->y[WALK_LAST]] = row[i].real;
            if (p->y_imaginary) y[i * p->y[WALK_LAST] + p->y_imaginary] = row[i].imaginary;
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

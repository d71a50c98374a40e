#include "reduce_f32.h"

#include "floats.h"

INLINE vf combine(int32_t operation, vf a, vf b)
{
    switch (operation) {
    case REDUCE_SUM: return vf_add(a, b);
    case REDUCE_PROD: return vf_mul(a, b);
    case REDUCE_MAX: return vf_max(a, b);
    default: return vf_min(a, b);
    }
}

/* Each lane is one result. Short runs are combined first, so that rounding errors grow slowly. */
static vf reduce_lanes(const struct kernel_reduce_f32 *p, const float *x, int32_t lanes)
{
    enum { RUN = 256 };
    ptrdiff_t step = p->axes.reduced_x[WALK_LAST];
    int32_t count = p->axes.reduced_shape[WALK_LAST];
    vf total = vf_splat(p->start);
    struct walk at = WALK_START;
    do {
        const float *row = x + walk_offset(&at, p->axes.reduced_x);
        for (int32_t first = 0; first < count; first += RUN) {
            vf run = vf_splat(p->start);
            for (int32_t i = first; i < min_i32(first + RUN, count); i++)
                run = combine(p->operation, run,
                              vf_load_strided(row + i * step, p->axes.x[WALK_LAST], lanes));
            total = combine(p->operation, total, run);
        }
    } while (walk_next(&at, p->axes.reduced_shape));
    return vf_div(total, vf_splat(p->divisor));
}

int kernel_reduce_f32(const struct kernel_reduce_f32 *p, void *const tensors[])
{
    ptrdiff_t x_step = p->axes.x[WALK_LAST], y_step = p->axes.y[WALK_LAST];
    const float *carried = tensors[2];
    struct walk at = WALK_START;
    do {
        const float *x = (const float *)tensors[0] + walk_offset(&at, p->axes.x);
        float *y = (float *)tensors[1] + walk_offset(&at, p->axes.y);
        for (int32_t i = 0, count = p->axes.shape[WALK_LAST]; i < count; i += LANES) {
            vf total = reduce_lanes(p, x + i * x_step, count - i);
            if (carried) {
                ptrdiff_t step = p->axes.carried[WALK_LAST];
                const float *so_far = carried + walk_offset(&at, p->axes.carried) + i * step;
                total = vf_add(total, vf_load_strided(so_far, step, count - i));
            }
            vf_store(y + i * y_step, y_step, total, count - i);
        }
    } while (walk_next(&at, p->axes.shape));
    return 0;
}

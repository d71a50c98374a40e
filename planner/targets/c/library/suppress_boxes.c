#include "suppress_boxes.h"

/* A box is any two opposite corners. */
static float overlap(const float *a, const float *b)
{
    float shared = 1, a_area = 1, b_area = 1;
    for (int axis = 0; axis < 2; axis++) {
        float a_low = fminf(a[axis], a[axis + 2]), a_high = fmaxf(a[axis], a[axis + 2]);
        float b_low = fminf(b[axis], b[axis + 2]), b_high = fmaxf(b[axis], b[axis + 2]);
        shared *= fmaxf(fminf(a_high, b_high) - fmaxf(a_low, b_low), 0);
        a_area *= a_high - a_low, b_area *= b_high - b_low;
    }
    return shared / (a_area + b_area - shared);
}

static ptrdiff_t best_box(const float *scores, const uint8_t *is_left, int32_t count)
{
    ptrdiff_t best = -1;
    for (ptrdiff_t box = 0; box < count; box++)
        if (is_left[box] && (best < 0 || scores[box] > scores[best])) best = box;
    return best;
}

int kernel_suppress_boxes(const struct kernel_suppress_boxes *p, void *const tensors[])
{
    float most_overlap = *(const float *)tensors[2], least_score = *(const float *)tensors[3];
    int64_t *rows = tensors[5];
    uint8_t *is_left = tensors[6];
    ptrdiff_t groups = (ptrdiff_t)p->batches * p->classes, done = 0;
    for (ptrdiff_t group = 0; p->boxes > 0 && group < groups; group++) {
        const float *boxes = (const float *)tensors[0] + group / p->classes * p->boxes * 4;
        const float *scores = (const float *)tensors[1] + group * p->boxes;
        for (int32_t box = 0; box < p->boxes; box++) is_left[box] = scores[box] > least_score;
        for (int32_t kept = 0; kept < p->limit; kept++, done++) {
            ptrdiff_t best = best_box(scores, is_left, p->boxes);
            if (best < 0) break;
            rows[3 * done] = group / p->classes, rows[3 * done + 1] = group % p->classes;
            rows[3 * done + 2] = best;
            for (ptrdiff_t box = 0; box < p->boxes; box++)
                is_left[box] = is_left[box] && box != best &&
                               !(overlap(boxes + 4 * box, boxes + 4 * best) > most_overlap);
        }
    }
    for (ptrdiff_t i = 3 * done; i < 3 * groups * p->limit; i++) rows[i] = 0;
    *(int64_t *)tensors[4] = done;
    return 0;
}

#include "detect_boxes.h"

enum { OFFSETS, SCORES, ANCHORS, OUT_BOXES, OUT_CLASSES, OUT_SCORES, OUT_COUNT, SCRATCH };

struct corners {
    float low[2], high[2];
};

/* One contest among the boxes: of a class, or of each box's best class. */
struct round {
    float *waiting; /* each box's score, until it has had its turn */
    struct corners *kept;
    int32_t count;
    float score; /* of the box that was kept last */
};

static float real(const struct box_rows *rows, const void *from, int32_t box, int32_t column)
{
    ptrdiff_t index = (ptrdiff_t)box * rows->length + rows->skipped + column;
    if (rows->element == ELEMENT_FLOAT32) return ((const float *)from)[index];
    return ((float)load_integer(from, index, rows->element) - (float)rows->zero_point) * rows->scale;
}

static struct corners decoded(const struct kernel_detect_boxes *p, void *const tensors[], int32_t box)
{
    struct corners result;
    for (int32_t axis = 0; axis < 2; axis++) {
        float shift = real(&p->offsets, tensors[OFFSETS], box, axis) / p->divisors[axis];
        float growth = real(&p->offsets, tensors[OFFSETS], box, 2 + axis) / p->divisors[2 + axis];
        float side = real(&p->anchors, tensors[ANCHORS], box, 2 + axis);
        float centre = shift * side + real(&p->anchors, tensors[ANCHORS], box, axis);
        float half = 0.5f * expf(growth) * side;
        result.low[axis] = centre - half;
        result.high[axis] = centre + half;
    }
    return result;
}

static float area(const struct corners *box)
{
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

/* The intersection over the union, which is 0 if either box is empty. */
static float overlap(const struct corners *a, const struct corners *b)
{
    float shared = 1.0f;
    if (!(area(a) > 0.0f && area(b) > 0.0f)) return 0.0f;
    for (int32_t axis = 0; axis < 2; axis++)
        shared *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
    return shared / (area(a) + area(b) - shared);
}

/* The next box that the round keeps, or -1. Its corners are the last of those kept. */
static int32_t next_box(const struct kernel_detect_boxes *p, void *const tensors[], struct round *r)
{
    while (r->count < p->round_limit) {
        int32_t best = -1, other = 0;
        r->score = -INFINITY;
        for (int32_t box = 0; box < p->boxes; box++)
            if (r->waiting[box] > r->score) r->score = r->waiting[best = box];
        if (best < 0 || !(r->score >= p->least_score)) break;
        r->waiting[best] = -INFINITY;
        r->kept[r->count] = decoded(p, tensors, best);
        while (other < r->count && !(overlap(r->kept + r->count, r->kept + other) > p->most_overlap))
            other++;
        if (other == r->count) return r->count++, best;
    }
    return -1;
}

/* The box's best class among those that rank below `last`, which is -1 to give the best of all. */
static int32_t next_class(const struct kernel_detect_boxes *p, const void *scores, int32_t box,
                          int32_t last)
{
    float ceiling = last < 0 ? INFINITY : real(&p->scores, scores, box, last), top = 0.0f;
    int32_t best = -1;
    for (int32_t class_ = 0; class_ < p->classes; class_++) {
        float score = real(&p->scores, scores, box, class_);
        int is_below = score < ceiling || (score == ceiling && class_ > last);
        if (is_below && (best < 0 || score > top)) best = class_, top = score;
    }
    return best;
}

static void store_row(void *const tensors[], int32_t row, const struct corners *box, float class_,
                      float score)
{
    ((struct corners *)tensors[OUT_BOXES])[row] = *box;
    ((float *)tensors[OUT_CLASSES])[row] = class_;
    ((float *)tensors[OUT_SCORES])[row] = score;
}

static int32_t together(const struct kernel_detect_boxes *p, void *const tensors[], struct round *r)
{
    const void *scores = tensors[SCORES];
    for (int32_t box = 0; box < p->boxes; box++) {
        int32_t best = next_class(p, scores, box, -1);
        r->waiting[box] = best < 0 ? -INFINITY : real(&p->scores, scores, box, best);
    }
    for (int32_t box; (box = next_box(p, tensors, r)) >= 0;) {
        int32_t class_ = -1, at = r->count - 1;
        for (int32_t label = 0; label < p->labels; label++) {
            if ((class_ = next_class(p, scores, box, class_)) < 0) break;
            store_row(tensors, at * p->labels + label, r->kept + at, (float)class_,
                      real(&p->scores, scores, box, class_));
        }
    }
    return r->count;
}

static int32_t by_class(const struct kernel_detect_boxes *p, void *const tensors[], struct round *r)
{
    const struct corners *boxes = tensors[OUT_BOXES];
    const float *classes = tensors[OUT_CLASSES], *scores = tensors[OUT_SCORES];
    int32_t found = 0;
    for (int32_t class_ = 0; class_ < p->classes; class_++) {
        for (int32_t box = 0; box < p->boxes; box++)
            r->waiting[box] = real(&p->scores, tensors[SCORES], box, class_);
        for (r->count = 0; next_box(p, tensors, r) >= 0;) {
            if (found == p->limit && scores[found - 1] >= r->score) break;
            found += found < p->limit;
            int32_t row = found - 1;
            for (; row > 0 && scores[row - 1] < r->score; row--)
                store_row(tensors, row, boxes + row - 1, classes[row - 1], scores[row - 1]);
            store_row(tensors, row, r->kept + r->count - 1, (float)class_, r->score);
        }
    }
    return found;
}

int kernel_detect_boxes(const struct kernel_detect_boxes *p, void *const tensors[])
{
    static const struct corners none = {{0, 0}, {0, 0}};
    float *scratch = tensors[SCRATCH];
    struct round r = {scratch, (struct corners *)(scratch + p->boxes), 0, 0.0f};
    for (int32_t row = 0; row < p->limit * p->labels; row++) store_row(tensors, row, &none, 0, 0);
    *(float *)tensors[OUT_COUNT] = (float)(p->is_by_class ? by_class : together)(p, tensors, &r);
    return 0;
}

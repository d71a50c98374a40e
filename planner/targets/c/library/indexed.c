#include "indexed.h"

static float of_floats(int32_t operation, float a, float b)
{
    if (operation == INDEXED_ADD) return a + b;
    if (operation == INDEXED_MUL) return a * b;
    return isnan(b) || (operation == INDEXED_MAX ? b > a : b < a) ? b : a;
}

static int64_t of_integers(int32_t operation, int64_t a, int64_t b)
{
    if (operation == INDEXED_ADD) return (int64_t)((uint64_t)a + (uint64_t)b);
    if (operation == INDEXED_MUL) return (int64_t)((uint64_t)a * (uint64_t)b);
    return (operation == INDEXED_MAX ? b > a : b < a) ? b : a;
}

static void move(const struct kernel_indexed *p, char *picked, char *data, size_t count)
{
    if (p->operation == INDEXED_GATHER) {
        memcpy(picked, data, count * (size_t)p->element_bytes);
    } else if (p->operation == INDEXED_REPLACE) {
        memcpy(data, picked, count * (size_t)p->element_bytes);
    } else if (p->element == ELEMENT_FLOAT32) {
        const float *a = (void *)data, *b = (void *)picked;
        store_float(data, 0, of_floats(p->operation, *a, *b));
    } else {
        int64_t a = load_integer(data, 0, p->element), b = load_integer(picked, 0, p->element);
        store_integer(data, 0, p->element, of_integers(p->operation, a, b));
    }
}

/* Adds what one element's indices say to `place`. */
static int locate(const struct kernel_indexed *p, const void *indices, ptrdiff_t first,
                  int32_t shift, ptrdiff_t *place)
{
    for (ptrdiff_t axis = 0; axis < p->axes; axis++) {
        int64_t index = load_integer(indices, first + axis * p->index_step, p->index_element);
        int32_t choices = p->choices[axis];
        if (p->range == RANGE_WRAPPED) index = (index % choices + choices + shift) % choices;
        if (p->range == RANGE_EITHER_END && index < 0) index += choices;
        if (index < 0 || index >= choices) return 1;
        *place += (ptrdiff_t)index * p->steps[axis];
    }
    return 0;
}

int kernel_indexed(const struct kernel_indexed *p, void *const tensors[])
{
    const int32_t *shifts = tensors[3];
    int is_run = p->operation <= INDEXED_REPLACE && !p->indices[WALK_LAST] &&
                 !p->shifts[WALK_LAST] && p->picked[WALK_LAST] == 1 && p->data[WALK_LAST] == 1;
    int32_t count = is_run ? p->shape[WALK_LAST] : 1;
    struct walk at = WALK_START;
    do {
        for (ptrdiff_t i = 0; i < p->shape[WALK_LAST]; i += count) {
            ptrdiff_t first = walk_offset(&at, p->indices) + i * p->indices[WALK_LAST];
            ptrdiff_t picked = walk_offset(&at, p->picked) + i * p->picked[WALK_LAST];
            ptrdiff_t data = walk_offset(&at, p->data) + i * p->data[WALK_LAST];
            ptrdiff_t shift = walk_offset(&at, p->shifts) + i * p->shifts[WALK_LAST];
            if (locate(p, tensors[0], first, shifts ? shifts[shift] : 0, &data) != 0) return 1;
            move(p, (char *)tensors[1] + picked * p->element_bytes,
                 (char *)tensors[2] + data * p->element_bytes, (size_t)count);
        }
    } while (walk_next(&at, p->shape));
    return 0;
}

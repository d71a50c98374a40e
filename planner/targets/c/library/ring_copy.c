#include "ring_copy.h"

static void transfer(const struct kernel_ring_copy *p, char *ring, char *line, size_t nbytes)
{
    memcpy(p->is_write ? ring : line, p->is_write ? line : ring, nbytes);
}

int kernel_ring_copy(const struct kernel_ring_copy *p, void *const tensors[])
{
    /* Unsigned, so that even a state that was never reset leads to no place outside the ring. */
    uint32_t first = (*(const uint32_t *)tensors[2] + (uint32_t)p->start) % (uint32_t)p->size;
    size_t bytes = (size_t)p->element_bytes, position = (size_t)p->position_elements * bytes;
    size_t all = (size_t)p->shape[WALK_LAST] * bytes, room = ((uint32_t)p->size - first) * position;
    size_t head = all < room ? all : room;
    struct walk at = WALK_START;
    do {
        char *ring = (char *)tensors[0] + walk_offset(&at, p->ring) * p->element_bytes;
        char *line = (char *)tensors[1] + walk_offset(&at, p->line) * p->element_bytes;
        transfer(p, ring + first * position, line, head);
        if (head < all) transfer(p, ring, line + head, all - head);
    } while (walk_next(&at, p->shape));
    return 0;
}

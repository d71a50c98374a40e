#include "embed_f32.h"

#include "codes.h"

int kernel_embed_f32(const struct kernel_embed_f32 *p, void *const tensors[])
{
    float *y = tensors[2];
    for (int32_t pick = 0; pick < p->picks; pick++, y += p->depth) {
        int64_t index = load_integer(tensors[0], pick, p->index_element);
        if (index < -p->rows || index >= p->rows) return 1;
        ptrdiff_t row = (ptrdiff_t)(index < 0 ? index + p->rows : index);
        const code *codes = (const code *)tensors[1] + row * p->weight_step;
        struct row_blocks blocks = blocks_of_row(&p->blocks, tensors[4], tensors[3], row);
        for (int32_t at = 0, number = 0; at < p->depth; number++) {
            struct block block = block_at(&p->blocks, &blocks, number);
            int32_t stop = at + min_i32(p->blocks.size, p->depth - at);
            for (; at < stop; at += LANES) {
                vf weights = in_block(load_codes(codes, (size_t)at, stop - at), &block);
                vf_store(y + at, 1, weights, stop - at);
            }
            at = stop;
        }
    }
    return 0;
}

/* Greedy non-maximum suppression, of at most `limit` boxes for each batch and class.
 *
 * Tensors, all dense: boxes [batch][box][4], scores [batch][class][box], the most overlap, the
 * least score, how many are kept, the rows of (batch, class, box), and a byte for each box. */
#ifndef KERNELS_SUPPRESS_BOXES_H
#define KERNELS_SUPPRESS_BOXES_H

#include "common.h"

struct kernel_suppress_boxes {
    int32_t batches, classes, boxes, limit;
};

int kernel_suppress_boxes(const struct kernel_suppress_boxes *p, void *const tensors[]);

#endif

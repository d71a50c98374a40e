/* Decodes a detector's boxes, and keeps the best that don't overlap. Tensors, all dense: offsets,
 * scores, anchors; the boxes, classes, scores and count that it gives; and scratch, which is a
 * float for each box and four for each that a round keeps. */
#ifndef KERNELS_DETECT_BOXES_H
#define KERNELS_DETECT_BOXES_H

#include "elements.h"

/* An operand with a row for each box, of which the first elements may be skipped. */
struct box_rows {
    int32_t element, length, skipped, zero_point;
    float scale;
};

struct kernel_detect_boxes {
    struct box_rows offsets, scores, anchors;
    int32_t boxes, classes, limit, round_limit, labels, is_by_class;
    float divisors[4], least_score, most_overlap;
};

int kernel_detect_boxes(const struct kernel_detect_boxes *p, void *const tensors[]);

#endif

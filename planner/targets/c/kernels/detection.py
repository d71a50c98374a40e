"""A detector's post-process."""

from collections.abc import Iterator

from ir.graph import Node
from ir.ops.detection import DetectBoxes
from ir.types import TensorType
from passes.target import Contract
from planner.targets.c.kernel import (
    ELEMENTS,
    Bound,
    Call,
    Fields,
    Kernel,
    element,
    kernel,
    require_dtypes,
)


def _rows(kind: TensorType, skipped: int = 0) -> Fields:
    numbers = kind.quantisation
    return {
        "element": element(kind.dtype),
        "length": kind.static_shape[-1],
        "skipped": skipped,
        "zero_point": numbers.zero_point if numbers else 0,
        "scale": numbers.scale if numbers else 1.0,
    }


@kernel(DetectBoxes, numbers="any")
def detect_boxes(node: Node) -> Kernel:
    op, (offsets, scores, anchors) = node.op, node.operand_types
    assert isinstance(op, DetectBoxes)
    require_dtypes(node.operands, *ELEMENTS)
    fields: Fields = {
        "offsets": _rows(offsets),
        "scores": _rows(scores, scores.static_shape[-1] - op.classes),
        "anchors": _rows(anchors),
        "boxes": anchors.static_shape[0],
        "classes": op.classes,
        "limit": op.limit,
        "round_limit": op.round_limit,
        "labels": op.labels,
        "is_by_class": op.class_limit is not None,
        "divisors": op.divisors,
        "least_score": op.least_score,
        "most_overlap": op.most_overlap,
    }

    def calls(bound: Bound) -> Iterator[Call]:
        operands = map(bound.whole, range(3))
        yield Call("detect_boxes", fields, (*operands, *bound.results, bound.scratch))

    nbytes = 4 * (anchors.static_shape[0] + 4 * op.round_limit)
    return Kernel(Contract(scratch_bytes=nbytes), calls)

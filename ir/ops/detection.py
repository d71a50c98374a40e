"""Turning a detector's raw outputs into a short list of boxes."""

from dataclasses import dataclass

from ir.dims import fixed_shape
from ir.dtypes import DType
from ir.op import Op, Types, require, require_count
from ir.types import TensorType


@dataclass(frozen=True)
class DetectBoxes(Op):
    """Decodes boxes against their anchors, and keeps the best that don't overlap.

    Operands, each float32 or quantised: offsets `[1, box, 4 or more]`, scores `[1, box, class]`, of
    which the last `classes` count, and anchors `[box, 4]`. Offsets and anchors are (y, x, height,
    width). Results, float32, with `limit * labels` rows, best first and then zeros: boxes
    `[1, row, 4]` as (top, left, bottom, right), classes and scores `[1, row]`, and how many boxes
    were kept, `[1]`. Of equal scores, the earlier class and then the earlier box comes first.
    """

    classes: int
    limit: int
    divisors: tuple[float, ...]
    """Of the four offsets."""
    least_score: float
    most_overlap: float
    """The intersection over the union, with any better box that is kept."""
    labels: int = 1
    """How many of its best classes each box is listed with, in rows of their own."""
    class_limit: int | None = None
    """If given, boxes compete only within a class, for this many places, and have one label."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        require(
            all(
                each.quantisation.axis is None and each.quantisation.scale > 0
                if each.quantisation
                else each.dtype is DType.FLOAT32
                for each in operands
            ),
            "its operands must be float32, or quantised with one scale",
        )
        offsets, scores, anchors = (fixed_shape(each.shape) for each in operands)
        require(
            len(offsets) == len(scores) == 3
            and offsets[:2] == scores[:2] == (1, *anchors[:1])
            and anchors[1:] == (4,)
            and offsets[1] > 0
            and offsets[2] >= 4,
            "it needs offsets [1, box, 4], scores [1, box, class] and anchors [box, 4]",
        )
        require(0 < self.classes <= scores[2], f"it has no scores for {self.classes} classes")
        require(len(self.divisors) == 4 and all(self.divisors), "it needs four divisors, not 0")
        require(min(self.limit, self.labels, self.round_limit) > 0, "its limits must be positive")
        rows = self.limit * self.labels
        shapes = ((1, rows, 4), (1, rows), (1, rows), (1,))
        return tuple(TensorType(DType.FLOAT32, shape) for shape in shapes)

    @property
    def round_limit(self) -> int:
        """The most boxes that one round keeps. There is a round for each class, or one for all."""
        return self.limit if self.class_limit is None else min(self.limit, self.class_limit)

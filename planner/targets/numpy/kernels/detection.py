"""A detector's boxes, decoded one at a time and only when their turn comes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.detection import DetectBoxes
from ir.types import Quantisation
from passes.target import Contract, any_strides
from planner.targets.numpy.formulas import FLOAT32
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.scratch import Scratch, scratch_size

_PLAIN = Quantisation((1.0,), (0,))


@kernel(DetectBoxes, numbers="any")
def _detect_boxes(node: Node) -> Kernel:
    op, boxes = node.op, node.operands[2].type.static_shape[0]
    assert isinstance(op, DetectBoxes)
    numbers = [each.quantisation or _PLAIN for each in node.operand_types]

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        return partial(_Detector(op, numbers, operands, scratch).run, *results)

    nbytes = scratch_size(boxes, FLOAT32) + scratch_size(4 * op.round_limit, FLOAT32)
    return Kernel(Contract(any_strides, any_strides, scratch_bytes=nbytes), bind)


class _Detector:
    def __init__(
        self,
        op: DetectBoxes,
        numbers: Sequence[Quantisation],
        operands: Sequence[Array],
        scratch: Array,
    ) -> None:
        self.op, self.numbers = op, numbers
        offsets, scores, self.anchors = operands
        self.offsets, self.scores = offsets[0, :, :4], scores[0, :, -op.classes :]
        room = Scratch(scratch)
        self.waiting = room.take(len(self.anchors), FLOAT32)
        """Each box's stored score, until it has had its turn."""
        self.kept = room.take(4 * op.round_limit, FLOAT32).reshape(-1, 4)

    def run(self, boxes: Array, classes: Array, scores: Array, count: Array) -> None:
        rows = boxes[0], classes[0], scores[0]
        for each in rows:
            each[...] = 0
        count[0] = self._together(*rows) if self.op.class_limit is None else self._by_class(*rows)

    def _together(self, boxes: Array, classes: Array, scores: Array) -> int:
        np.fmax.reduce(self.scores, axis=1, out=self.waiting)
        found = 0
        for found, (box, _, corners) in enumerate(self._round(), 1):
            own = self._real(1, self.scores[box])
            best = np.argsort(-own, kind="stable")[: self.op.labels]
            rows = slice((found - 1) * self.op.labels, (found - 1) * self.op.labels + len(best))
            boxes[rows], classes[rows], scores[rows] = corners, best, own[best]
        return found

    def _by_class(self, boxes: Array, classes: Array, scores: Array) -> int:
        found, limit = 0, self.op.limit
        for category in range(self.op.classes):
            self.waiting[...] = self.scores[:, category]
            for _, score, corners in self._round():
                row = int(np.count_nonzero(scores[:found] >= score))
                if row == limit:
                    break
                found = min(found + 1, limit)
                for each, value in ((boxes, corners), (classes, category), (scores, score)):
                    each[row + 1 : found] = each[row : found - 1].copy()
                    each[row] = value
        return found

    def _round(self) -> Iterator[tuple[int, Array, Array]]:
        """The boxes that are kept, best first, each with its score and its corners."""
        np.fmax(self.waiting, -np.inf, out=self.waiting)
        kept = 0
        while kept < len(self.kept):
            box = int(self.waiting.argmax())
            score = self._real(1, self.waiting[box])
            if not score >= np.float32(self.op.least_score) or score == -np.inf:
                return
            self.waiting[box] = -np.inf
            corners = self._corners(box)
            if not (_overlaps(corners, self.kept[:kept]) > np.float32(self.op.most_overlap)).any():
                self.kept[kept] = corners
                kept += 1
                yield box, score, corners

    def _real(self, operand: int, stored: Array) -> Array:
        numbers = self.numbers[operand]
        real: Array = (np.asarray(stored, FLOAT32) - numbers.zero_point) * numbers.scale
        return real

    def _corners(self, box: int) -> Array:
        offsets = self._real(0, self.offsets[box]) / np.array(self.op.divisors, FLOAT32)
        anchor = self._real(2, self.anchors[box])
        centre = offsets[:2] * anchor[2:] + anchor[:2]
        half = 0.5 * np.exp(offsets[2:]) * anchor[2:]
        return np.concatenate([centre - half, centre + half])


def _overlaps(box: Array, others: Array) -> Array:
    """The intersection over the union, which is 0 if either box is empty."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    area, areas = (box[2:] - box[:2]).prod(), (others[:, 2:] - others[:, :2]).prod(axis=1)
    return np.where((area > 0) & (areas > 0), shared / (area + areas - shared), 0)

"""Kernels whose results have a length that depends on the data."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ir.dims import fixed
from ir.dtypes import Array
from ir.errors import InputError, UnsupportedError
from ir.graph import Node
from ir.ops.indexing import Leading, NonZero, SuppressBoxes
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import BOOL, FLOAT32
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.scratch import Block, Scratch, blocks, scratch_size
from planner.targets.numpy.strided import TEMPORARY_BYTES, copy_calls

_ANY = Contract(any_strides, any_strides)
_BOX_ARRAYS = (*(FLOAT32,) * 9, BOOL)


def _require_unpacked(node: Node) -> None:
    if any(each.dtype.is_packed for each in node.operand_types):
        raise UnsupportedError("no kernel selects from values that are narrower than a byte")


def _truths(x: Array) -> Iterator[tuple[Block, Array]]:
    for block in blocks(x.shape, TEMPORARY_BYTES // (8 * x.ndim + 8)):
        yield block, np.asarray(x[block], bool)


@kernel(NonZero)
def _non_zero(node: Node) -> Kernel:
    _require_unpacked(node)

    def measure(operands: Sequence[Array]) -> tuple[int]:
        return (sum(int(np.count_nonzero(truth)) for _, truth in _truths(operands[0])),)

    def find(x: Array, out: Array) -> None:
        done = 0
        for block, truth in _truths(x):
            found = truth.nonzero()
            for row, part, places in zip(out, block, found, strict=True):
                np.add(places, part.start, row[done : done + len(places)])
            done += len(found[0])

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        yield partial(find, operands[0], results[0])

    return Kernel(_ANY, binder(work), measure)


@kernel(Leading)
def _leading(node: Node) -> Kernel:
    _require_unpacked(node)
    label = node.label

    def measure(operands: Sequence[Array]) -> tuple[int]:
        count = int(operands[0])
        if not 0 <= count <= min(map(len, operands[1:])):
            raise InputError(
                f"{label} can't take {count} rows. Feed a count that its tensors have."
            )
        return (count,)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        for x, out in zip(operands[1:], results, strict=True):
            yield from copy_calls(x[: len(out)], out)

    return Kernel(_ANY, binder(work), measure)


@kernel(SuppressBoxes)
def _suppress_boxes(node: Node) -> Kernel:
    assert isinstance(node.op, SuppressBoxes)
    count = node.operands[0].type.static_shape[1]
    limit = min(fixed(node.op.limit), count)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        return partial(_suppress, operands, results, _Boxes(count, scratch), limit)

    nbytes = scratch_size(count, *_BOX_ARRAYS)
    return Kernel(Contract(any_strides, any_strides, scratch_bytes=nbytes), bind)


class _Boxes:
    """One batch's boxes, in scratch. A box that is out of the running has no score."""

    def __init__(self, count: int, scratch: Array) -> None:
        room = Scratch(scratch)
        arrays = [room.take(count, dtype) for dtype in _BOX_ARRAYS]
        self.sides = arrays[0:2], arrays[2:4]
        self.area, self.score, self.shared, self.first, self.second, self.drop = arrays[4:]

    def load(self, boxes: Array) -> None:
        self.area.fill(1)
        for axis, (low, high) in enumerate(self.sides):
            np.minimum(boxes[:, axis], boxes[:, axis + 2], out=low)
            np.maximum(boxes[:, axis], boxes[:, axis + 2], out=high)
            self.area *= np.subtract(high, low, self.first)

    def best(self, scores: Array, most_overlap: Array, least_score: Array) -> Iterator[int]:
        self.score.fill(-np.inf)
        np.copyto(self.score, scores, where=np.greater(scores, least_score, self.drop))
        while self.score[box := int(self.score.argmax())] > -np.inf:
            yield box
            self.shared.fill(1)
            for low, high in self.sides:
                np.minimum(high, high[box], out=self.first)
                self.first -= np.maximum(low, low[box], out=self.second)
                self.shared *= np.maximum(self.first, 0, out=self.first)
            union = np.add(self.area, self.area[box], self.first)
            union -= self.shared
            np.greater(np.divide(self.shared, union, union), most_overlap, self.drop)
            self.drop[box] = True
            np.copyto(self.score, -np.inf, where=self.drop)


def _suppress(
    operands: Sequence[Array], results: Sequence[Array], held: _Boxes, limit: int
) -> None:
    boxes, scores, most_overlap, least_score = operands
    total, rows = results
    rows[...] = done = 0
    for batch, classes in enumerate(scores):
        held.load(boxes[batch])
        for category, each in enumerate(classes):
            for _, box in zip(
                range(limit), held.best(each, most_overlap, least_score), strict=False
            ):
                rows[done] = batch, category, box
                done += 1
    total[...] = done

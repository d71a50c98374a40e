"""Delay lines, whose places in their rings only a run knows."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ir.graph import Node
from ir.ops.delay import Advance, Delay
from passes.target import Contract, dense_inner
from planner.targets.c.kernel import Bound, Call, Fields, Kernel, kernel
from planner.targets.c.kernels.walks import copy_calls, walk_calls
from planner.targets.c.operands import Operand


@kernel(Delay, numbers="any")
def delay(node: Node) -> Kernel:
    op, kind = node.op, node.operands[0].type
    assert isinstance(op, Delay)
    axis, shape = op.axis, kind.static_shape
    inner = math.prod(shape[axis + 1 :])

    def transfer(bound: Bound, line: Operand, start: int, is_write: bool) -> Iterator[Call]:
        fields: Fields = {
            "is_write": is_write,
            "element_bytes": kind.itemsize,
            "position_elements": inner,
            "size": shape[axis],
            "start": start,
        }
        rows = (*shape[:axis], line.shape[axis] * inner)
        tensors = {
            name: replace(each, shape=rows, strides=(*each.strides[:axis], 1))
            for name, each in (("ring", bound.results[0]), ("line", line))
        }
        return walk_calls("ring_copy", fields, tensors, (bound.operands[1],), kept=1)

    def calls(bound: Bound) -> Iterator[Call]:
        yield from copy_calls(bound.operands[0], bound.results[0])
        for spans, result in zip(op.reads, bound.results[1:], strict=True):
            done = 0
            for start, stop in spans:
                part = result.sliced(axis, range(done, done := done + stop - start))
                yield from transfer(bound, part, start, False)
        yield from transfer(bound, bound.operands[2].whole(), 0, True)

    rows = dense_inner(kind.rank - axis)
    return Kernel(Contract(rows, rows, in_place=(0,), interleaves=True), calls)


@kernel(Advance)
def advance(node: Node) -> Kernel:
    assert isinstance(node.op, Advance)
    fields = {"size": node.op.size, "hop": node.op.hop}
    return Kernel(
        Contract(in_place=(0,)),
        lambda bound: [Call("ring_advance", fields, (*bound.operands, *bound.results))],
    )

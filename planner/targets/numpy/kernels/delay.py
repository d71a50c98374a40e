"""Delay lines, whose places in their rings only a run knows."""

from collections.abc import Iterator, Sequence
from functools import partial

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.delay import Advance, Delay
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.strided import copy_calls


def _halves(ring: Array, first: int, line: Array) -> Iterator[tuple[Array, Array]]:
    """The parts of the ring and of the line that match, before the ring wraps and after."""
    first %= len(ring)
    head = min(len(line), len(ring) - first)
    yield ring[first : first + head], line[:head]
    if head < len(line):
        yield ring[: len(line) - head], line[head:]


@kernel(Delay, numbers="any")
def _delay(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Delay)

    def turn(oldest: Array, ring: Array, new: Array, *results: Array) -> None:
        for spans, result in zip(op.reads, results, strict=True):
            for start, stop in spans:
                for held, part in _halves(ring, int(oldest) + start, result[: stop - start]):
                    part[...] = held
                result = result[stop - start :]
        for held, part in _halves(ring, int(oldest), new):
            held[...] = part

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        (before, oldest, new), (ring, *reads) = operands, results
        yield from copy_calls(before, ring)
        yield partial(turn, oldest, *(each.swapaxes(0, op.axis) for each in (ring, new, *reads)))

    return Kernel(Contract(any_strides, any_strides, in_place=(0,)), binder(work))


@kernel(Advance)
def _advance(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Advance)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        yield lambda: results[0].fill((int(operands[0]) + op.hop) % op.size)

    return Kernel(Contract(in_place=(0,)), binder(work))

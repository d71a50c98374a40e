"""Delay lines: the latest positions of a stream, kept between runs in a ring that never moves.

A ring is a state. An int32 state beside it, which rings of one size and hop share, says where its
oldest position lies.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ir.dtypes import DType
from ir.graph import Graph, Tensor
from ir.op import Op, Types, require, require_axes, require_count
from ir.ops.views import resized
from ir.types import TensorType

Span = tuple[int, int]
"""Positions along an axis, from the first up to the second."""

OLDEST = TensorType(DType.INT32, ())


@dataclass(frozen=True)
class Delay(Op):
    """Reads from a ring, and then writes new positions over its oldest.

    Operands: the ring, where its oldest position is, and the new positions. Results: the ring, and
    for each of `reads`, its spans side by side. Those count from the oldest position.
    """

    axis: int
    reads: tuple[tuple[tuple[int, int], ...], ...] = ()

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        ring, oldest, new = operands
        require_axes([self.axis], min(ring.rank, new.rank))
        size, hop = ring.static_shape[self.axis], new.static_shape[self.axis]
        require(oldest == OLDEST and not ring.dtype.is_packed, "it needs a ring and an int32")
        require(
            0 < hop <= size and new == ring.with_shape(resized(ring.shape, self.axis, hop)),
            "its new positions must be like those of its ring, and no more",
        )
        require(
            all(read and all(0 <= a < b <= size for a, b in read) for read in self.reads),
            "it reads outside its ring",
        )
        lengths = (sum(stop - start for start, stop in read) for read in self.reads)
        return ring, *(ring.with_shape(resized(ring.shape, self.axis, n)) for n in lengths)


@dataclass(frozen=True)
class Advance(Op):
    """Where the oldest position of a ring of `size` is, once `hop` more have been written."""

    size: int
    hop: int

    def infer(self, operands: Types) -> Types:
        require(operands == (OLDEST,), "it needs one int32")
        require(0 < self.hop <= self.size < 1 << 30, "its hop must fit its ring")
        return operands


class StateRing(NamedTuple):
    axis: int
    oldest: Tensor


def rings_of(graph: Graph) -> dict[Tensor, StateRing]:
    """By the state that holds each."""
    return {
        node.operands[0]: StateRing(node.op.axis, node.operands[1])
        for node in graph.nodes
        if isinstance(node.op, Delay)
    }

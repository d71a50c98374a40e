"""State that grows along an axis, as a decoder's keys and values do."""

from dataclasses import dataclass
from typing import NamedTuple

from ir.dims import Dim, Symbol, fixed, lower, symbols, upper
from ir.graph import Graph, Tensor
from ir.op import Op, Types, require, require_axes, require_count, require_same_dtype
from ir.ops.views import resized
from ir.types import TensorType


@dataclass(frozen=True)
class Append(Op):
    """Operands: a cache at its full capacity, new positions, and the state that counts its filled
    ones. The result is the cache with the new positions from `start` on, along `axis`."""

    axis: int
    start: Dim
    length: Dim
    """The bounded dimension whose value the counter holds."""
    grown: Dim
    """The next length. A run for which that is past the capacity is refused before it begins."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        cache, new, _ = operands
        require_same_dtype((cache, new))
        require_axes([self.axis], min(cache.rank, new.rank))
        count = new.shape[self.axis]
        require(
            new.shape == resized(cache.shape, self.axis, count),
            f"its operands may differ only along axis {self.axis}",
        )
        require(
            upper(self.start) >= 0 and lower(self.start + count) <= upper(cache.shape[self.axis]),
            "the new positions are outside the cache",
        )
        return (cache,)


class Cache(NamedTuple):
    state: Tensor
    counter: Tensor
    axis: int
    length: Symbol
    grown: Dim

    @property
    def capacity(self) -> int:
        return fixed(self.state.type.shape[self.axis])

    def filled(self, length: Dim) -> TensorType:
        return self.state.type.with_shape(resized(self.state.type.shape, self.axis, length))


def caches_of(graph: Graph) -> list[Cache]:
    return [
        Cache(node.operands[0], node.operands[2], node.op.axis, length, node.op.grown)
        for node in (graph.nodes if graph.states else ())
        if isinstance(node.op, Append)
        for length in symbols(node.op.length)
    ]

"""A loop along a bounded dimension, whose number of trips is known only when it runs."""

from dataclasses import dataclass
from itertools import accumulate

from ir.cases import largest
from ir.dims import Dim, Symbol, symbols, upper
from ir.graph import Graph
from ir.layout import align
from ir.op import Op, Types, require
from ir.ops.views import resized


@dataclass(frozen=True)
class Chunked(Op):
    """Runs its body on `length` positions, `size` at a time. No position depends on another.

    The body takes and gives the `count` positions from `start` on. The loop sets those two
    dimensions itself, and only the last piece is smaller than `size`.
    """

    body: Graph
    length: Dim
    size: int
    start: Dim
    count: Dim
    operand_axes: tuple[int | None, ...]
    """None for an operand that every piece reads whole."""
    result_axes: tuple[int, ...]

    @property
    def axes(self) -> tuple[int | None, ...]:
        return (*self.operand_axes, *self.result_axes)

    def infer(self, operands: Types) -> Types:
        ends, axes = (*self.body.inputs, *self.body.outputs), self.axes
        require(
            len(self.body.inputs) == len(self.operand_axes) and len(ends) == len(axes),
            "it needs an axis for each input and output of its body",
        )
        types = []
        for kind, axis in zip((each.type for each in ends), axes, strict=True):
            if axis is not None:
                is_cut = 0 <= axis < kind.rank and kind.shape[axis] == self.count
                require(is_cut and not kind.dtype.is_packed, f"{kind} is no piece along {axis}")
                kind = kind.with_shape(resized(kind.shape, axis, self.length))
            types.append(kind)
        require(operands == tuple(types[: len(self.body.inputs)]), "its body takes other types")
        require(0 < self.count <= self.size, "a piece must have from 1 to `size` positions")
        return tuple(types[len(operands) :])

    def own_dims(self) -> tuple[Symbol, ...]:
        return (*symbols(self.start), *symbols(self.count))

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return self.body.multiply_accumulates * upper(self.length) // self.size

    def slot_offsets(self, alignment: int) -> list[int]:
        """Where a kernel's scratch holds a dense piece of each tensor that is cut, and its end."""
        ends = zip((*self.body.inputs, *self.body.outputs), self.axes, strict=True)
        sizes = (0 if axis is None else largest(each.type.nbytes) for each, axis in ends)
        return list(accumulate((align(size, alignment) for size in sizes), initial=0))

"""Operators that place elements as no strides can, or make them from dimensions."""

from dataclasses import dataclass, replace
from typing import Literal

from ir.cuts import Cut, Reach
from ir.dims import Dim, fixed, upper
from ir.dtypes import DType
from ir.op import Op, Permuted, Types, in_order, require, require_axes, require_count
from ir.ops.views import resized
from ir.types import TensorType


@dataclass(frozen=True)
class Pad(Op):
    """Adds `before` and `after` elements on each axis. A quantised `value` is a real number."""

    before: tuple[Dim, ...]
    after: tuple[Dim, ...]
    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant"
    value: float = 0

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        require(len(self.before) == len(self.after) == x.rank, "it needs two amounts for each axis")
        require(all(upper(n) >= 0 for n in self.before + self.after), "slice to remove elements")
        axes = list(zip(self.before, x.shape, self.after, strict=True))
        require(
            self.mode == "constant" or all(dim != 0 or a == b == 0 for a, dim, b in axes),
            "an empty axis can only be padded with a constant",
        )
        return (x.with_shape(a + dim + b for a, dim, b in axes),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        before, after = fixed(self.before[axis]), fixed(self.after[axis])
        cut = Cut(result.static_shape[axis], (self._reads(axis),))
        if self.mode in ("constant", "edge") or not (before or after):
            return cut
        # The piece that has a margin also has all the positions that the margin mirrors.
        return None if self.mode == "wrap" else replace(cut, ends=(2 * before + 1, 2 * after + 1))

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        before, after = self._reads(axis).padding(start, stop, operands[0].static_shape[axis])
        return replace(
            self, before=resized(self.before, axis, before), after=resized(self.after, axis, after)
        )

    def _reads(self, axis: int) -> Reach:
        shift = -fixed(self.before[axis])
        return Reach(axis, first=shift, last=shift)

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        before, after = in_order(self.before, order), in_order(self.after, order)
        return Permuted(replace(self, before=before, after=after), (True,))

    def is_idle(self, operands: Types) -> bool:
        return all(amount == 0 for amount in self.before + self.after)


@dataclass(frozen=True)
class Gather(Op):
    """Operands: data and indices, as in `numpy.take`. A negative index counts from the end.

    The first `batch_rank` axes are common to both, and each batch has its own indices.
    """

    axis: int = 0
    batch_rank: int = 0

    def infer(self, operands: Types) -> Types:
        require_count(operands, 2)
        data, indices = operands
        require_axes([self.axis], data.rank)
        require(indices.dtype.is_integer, "its indices must be integers")
        batch = self.batch_rank
        require(
            0 <= batch <= self.axis and data.shape[:batch] == indices.shape[:batch],
            "its operands must have the same batch axes, before the gathered one",
        )
        shape = (*data.shape[: self.axis], *indices.shape[batch:], *data.shape[self.axis + 1 :])
        return (data.with_shape(shape),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        picked = operands[1].rank - self.batch_rank
        reads: tuple[Reach | None, Reach | None]
        if axis < self.axis:
            reads = Reach(axis), Reach(axis) if axis < self.batch_rank else None
        elif axis < self.axis + picked:
            reads = None, Reach(axis - self.axis + self.batch_rank)
        else:
            reads = Reach(axis - picked + 1), None
        return Cut(result.static_shape[axis], reads)


@dataclass(frozen=True)
class DimValues(Op):
    """A small tensor whose elements, in order, are the values of dimensions."""

    values: tuple[Dim, ...]
    type: TensorType

    def infer(self, operands: Types) -> Types:
        require_count(operands, 0)
        require(self.type.size == len(self.values), "it needs one value for each element")
        require(self.type.dtype in (DType.INT32, DType.INT64), "its dtype must be int32 or int64")
        return (self.type,)


@dataclass(frozen=True)
class Range(Op):
    """`count` integers from `start` on, `step` apart."""

    count: Dim
    start: Dim = 0
    step: int = 1
    dtype: DType = DType.INT64

    def infer(self, operands: Types) -> Types:
        require_count(operands, 0)
        require(self.dtype.is_integer and not self.dtype.is_packed, "its dtype must be an integer")
        return (TensorType(self.dtype, (self.count,)),)

"""Operators that combine, rank or accumulate the elements along some axes."""

from dataclasses import dataclass, replace
from typing import Literal

from ir.cuts import Cut, Reach
from ir.dims import Dim, lower, upper
from ir.dtypes import DType
from ir.op import Op, Permuted, SumStep, Types, require, require_axes, require_count
from ir.ops.partial import Finish, PartialSum, total_dtype
from ir.ops.rounding import Rounded
from ir.ops.views import resized
from ir.types import TensorType


@dataclass(frozen=True)
class Reduce(Rounded):
    """With no axes nothing is reduced. For bool, `max` is any and `min` is all."""

    reduction: Literal["sum", "mean", "max", "min", "prod"]
    axes: tuple[int, ...]
    keep_dims: bool = True

    @property
    def kind(self) -> str:
        return f"Reduce{self.reduction.title()}"

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        require_axes(self.axes, x.rank)
        shape = (
            1 if axis in self.axes else dim
            for axis, dim in enumerate(x.shape)
            if self.keep_dims or axis not in self.axes
        )
        return (x.with_shape(shape),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        kept = [a for a in range(operands[0].rank) if self.keep_dims or a not in self.axes]
        if kept[axis] in self.axes:
            return None
        return Cut(result.static_shape[axis], (Reach(kept[axis]),))

    def sums(self, operands: Types) -> tuple[Cut, ...]:
        (x,) = operands
        if self.reduction not in ("sum", "mean") or total_dtype(x) is None:
            return ()
        return tuple(Cut(x.static_shape[axis], (Reach(axis),)) for axis in self.axes)

    def partial(self, operands: Types, first: bool, last: bool) -> SumStep:
        return SumStep(PartialSum(self.axes, carried=not first), (0,))

    def finish(self, operands: Types, result: TensorType) -> SumStep | None:
        return SumStep(Finish(self, operands), ())

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        op = replace(self, axes=tuple(sorted(map(order.index, self.axes))))
        left = [axis for axis in order if axis not in self.axes]
        return (
            Permuted(op, (True,), self.keep_dims)
            if self.keep_dims or left == sorted(left)
            else None
        )


@dataclass(frozen=True)
class ArgReduce(Op):
    """The int64 index of the first extreme, or the last. The axis is kept, with one element."""

    reduction: Literal["max", "min"]
    axis: int
    last: bool = False

    @property
    def kind(self) -> str:
        return f"Arg{self.reduction.title()}"

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        require_axes([self.axis], x.rank)
        require(x.shape[self.axis] != 0, "an empty axis has no extreme")
        return (TensorType(DType.INT64, resized(x.shape, self.axis, 1)),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        return None if axis == self.axis else Cut(result.static_shape[axis], (Reach(axis),))

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return Permuted(replace(self, axis=order.index(self.axis)), (True,))


@dataclass(frozen=True)
class TopK(Op):
    """Results: the `count` extreme values in order, and their int64 indices.

    Of equal values, the earlier comes first.
    """

    axis: int
    count: Dim
    largest: bool = True

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        require_axes([self.axis], x.rank)
        require(
            upper(self.count) >= 0 >= lower(self.count - x.shape[self.axis]),
            f"it can't take {self.count} elements from axis {self.axis}",
        )
        values = x.with_shape(resized(x.shape, self.axis, self.count))
        return values, values.with_dtype(DType.INT64)


@dataclass(frozen=True)
class Cumulative(Op):
    """Running sums or products."""

    reduction: Literal["sum", "prod"]
    axis: int
    exclusive: bool = False
    """Each leaves out its own element."""
    reverse: bool = False

    @property
    def kind(self) -> str:
        return f"Cum{self.reduction.title()}"

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        require_axes([self.axis], operands[0].rank)
        return operands

"""Operators that depend on the order of the elements along one axis."""

from dataclasses import dataclass
from typing import Literal

from ir.cuts import Cut, Reach
from ir.dims import Dim, lower, upper
from ir.dtypes import DType
from ir.op import Op, Types, require, require_axes, require_count
from ir.ops.views import resized
from ir.types import TensorType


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

"""Operators that combine the elements along some axes."""

from dataclasses import dataclass
from typing import Literal

from ir.cuts import Cut, Reach
from ir.op import Op, Stage, Types, require_axes, require_count
from ir.ops.partial import Finish, PartialSum, total_dtype
from ir.types import TensorType


@dataclass(frozen=True)
class Reduce(Op):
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

    def partial(self, operands: Types, first: bool, last: bool) -> Stage:
        return Stage(PartialSum(self.axes, carried=not first), (0,))

    def finish(self, operands: Types, result: TensorType) -> Stage | None:
        return Stage(Finish(self, operands), ())

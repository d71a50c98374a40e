"""Operators that combine the elements along some axes."""

from dataclasses import dataclass
from typing import Literal

from ir.op import Op, Types, require_axes, require_count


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

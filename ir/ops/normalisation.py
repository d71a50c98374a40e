"""Operators that rescale a tensor by statistics of its own elements, or by stored ones."""

from dataclasses import dataclass, replace

from ir.cuts import Cut, Reach
from ir.dtypes import DType
from ir.op import (
    Op,
    Permuted,
    Types,
    require,
    require_axes,
    require_count,
    require_same_dtype,
)
from ir.ops.rounding import Rounded
from ir.types import TensorType


@dataclass(frozen=True)
class Softmax(Rounded):
    """The softmax of `beta * x` along one axis, or its logarithm."""

    axis: int
    beta: float = 1.0
    log: bool = False
    zero_nans: bool = False
    """Give 0 in place of NaN, which is what a fully masked row yields."""
    dtype: DType | None = None
    """The result's, if a quantised one is wider than the operand."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        require_axes([self.axis], operands[0].rank)
        require(not self.dtype or self.dtype.is_integer, "only a quantised result can be widened")
        return (operands[0].with_dtype(self.dtype),) if self.dtype else operands

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        return None if axis == self.axis else Cut(result.static_shape[axis], (Reach(axis),))

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return Permuted(replace(self, axis=order.index(self.axis)), (True,))


@dataclass(frozen=True)
class LayerNorm(Op):
    """Normalises over the axes from `axis` on. Operands: x, then the flagged scale and bias,
    which have the shape of those axes.
    """

    axis: int
    epsilon: float = 1e-5
    scale: bool = True
    bias: bool = True
    centred: bool = True
    """Subtract the mean first. Without that, this is RMS normalisation."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1 + self.scale + self.bias)
        require_same_dtype(operands)
        require_axes([self.axis], operands[0].rank)
        normalised = operands[0].shape[self.axis :]
        require(
            all(each.shape == normalised for each in operands[1:]),
            f"its scale and bias must have the shape {list(normalised)}",
        )
        return operands[:1]

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        if axis >= self.axis:
            return None
        return Cut(result.static_shape[axis], (Reach(axis), *(None,) * (len(operands) - 1)))


@dataclass(frozen=True)
class UnitLength(Op):
    """Divides each row of the last axis by its Euclidean length, with one rounding if quantised."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        require_axes([0], operands[0].rank)
        return operands

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        return None if axis == result.rank - 1 else Cut(result.static_shape[axis], (Reach(axis),))


@dataclass(frozen=True)
class ChannelAffine(Op):
    """`x * scale + bias`, with one value of each per index of `axis`: batch norm at inference."""

    axis: int = 1

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        require_same_dtype(operands)
        require_axes([self.axis], operands[0].rank)
        channels = operands[0].shape[self.axis]
        require(
            operands[1].shape == operands[2].shape == (channels,),
            f"its scale and bias must have the shape [{channels}]",
        )
        return operands[:1]

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        channels = Reach(0) if axis == self.axis else None
        return Cut(result.static_shape[axis], (Reach(axis), channels, channels))

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return Permuted(replace(self, axis=order.index(self.axis)), (True, False, False))

"""The element-wise work that a convolution or a matrix product can do on its own result."""

from dataclasses import dataclass, replace

from ir.cuts import Cut, Reach
from ir.dims import Shape
from ir.op import Op, Stage, Types, require, require_count
from ir.ops.elementwise import Unary
from ir.ops.partial import total_dtype
from ir.types import TensorType


@dataclass(frozen=True, kw_only=True)
class Product(Op, abstract=True):
    """`activation(product(a, b) * scale + bias + addend)`.

    The operands are `a` and `b`, then those of `scale`, `bias` and `addend` that the flags name.
    Scale and bias have one value per channel, so a batch norm is fused without copying the
    weights. The addend has the result's shape: it is a residual that can be accumulated into.
    """

    scale: bool = False
    bias: bool = False
    addend: bool = False
    activation: Unary | None = None

    @property
    def scale_index(self) -> int | None:
        return 2 if self.scale else None

    @property
    def bias_index(self) -> int | None:
        return 2 + self.scale if self.bias else None

    @property
    def addend_index(self) -> int | None:
        return 2 + self.scale + self.bias if self.addend else None

    def channel_axis(self, rank: int) -> int:
        """The axis of the result that scale and bias run along."""
        raise NotImplementedError

    def product_shape(self, a: Shape, b: Shape) -> Shape:
        raise NotImplementedError

    def infer(self, operands: Types) -> Types:
        require_count(operands, 2 + self.scale + self.bias + self.addend)
        shape = self.product_shape(operands[0].shape, operands[1].shape)
        channels = shape[self.channel_axis(len(shape))]
        for index in (self.scale_index, self.bias_index):
            require(
                index is None or operands[index].shape == (channels,),
                f"its scale and bias must have the shape [{channels}]",
            )
        require(
            not self.addend or operands[-1].shape == shape,
            f"its addend must have the result's shape, {list(shape)}",
        )
        require(
            operands[0].quantisation is not None
            or all(t.dtype is operands[0].dtype or t.quantisation for t in operands),
            "its operands must have one dtype; cast them first",
        )
        return (operands[0].with_shape(shape),)

    def result_cut(
        self, result: TensorType, axis: int, a: Reach | None, b: Reach | None, grain: int = 1
    ) -> Cut:
        """A cut of the result that reads so much of `a` and `b`, and the epilogue's share."""
        channels = Reach(0) if axis == self.channel_axis(result.rank) else None
        epilogue = (channels,) * (self.scale + self.bias) + (Reach(axis),) * self.addend
        return Cut(result.static_shape[axis], (a, b, *epilogue), grain)

    def sum_cut(self, operands: Types, a_axis: int, b_axis: int) -> Cut:
        epilogue = (None,) * (len(operands) - 2)
        return Cut(operands[0].static_shape[a_axis], (Reach(a_axis), Reach(b_axis), *epilogue))

    def partial(self, operands: Types, first: bool, last: bool) -> Stage:
        op = replace(self, activation=self.activation if last else None)
        if first:
            return Stage(op, tuple(range(len(operands))))
        return Stage(replace(op, bias=False, addend=True), tuple(range(2 + self.scale)))


def has_float_totals(operands: Types) -> bool:
    """Whether a product of these can be summed in pieces through its own addend."""
    return all(t.quantisation is None and total_dtype(t) for t in operands)

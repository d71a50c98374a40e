"""Linear algebra, and the element-wise work that any product can do on its own result."""

from dataclasses import dataclass, replace

from ir.cuts import Cut, Reach, broadcast_reach
from ir.dims import Shape, upper
from ir.dtypes import DType
from ir.op import Op, SumStep, Types, broadcast_shapes, element_count, require, require_count
from ir.ops.elementwise import Unary
from ir.ops.partial import Finish, PartialMatMul, total_dtype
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

    def partial(self, operands: Types, first: bool, last: bool) -> SumStep:
        op = replace(self, activation=self.activation if last else None)
        if first:
            return SumStep(op, tuple(range(len(operands))))
        return SumStep(replace(op, bias=False, addend=True), tuple(range(2 + self.scale)))


def has_float_totals(operands: Types) -> bool:
    """Whether a product of these can be summed in pieces through its own addend."""
    return all(t.quantisation is None and total_dtype(t) for t in operands)


@dataclass(frozen=True)
class MatMul(Product):
    """`a[..., M, K] @ b[..., K, N]`, with the leading axes broadcast. Both have rank 2 or more."""

    def channel_axis(self, rank: int) -> int:
        return rank - 1

    def product_shape(self, a: Shape, b: Shape) -> Shape:
        require(len(a) >= 2 and len(b) >= 2, "its operands need at least two axes; reshape them")
        require(a[-1] == b[-2], f"the inner dimensions {a[-1]} and {b[-2]} differ")
        return (*broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return element_count(results[0]) * upper(operands[0].shape[-1])

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        a, b = (broadcast_reach(each.shape, result.rank, axis) for each in operands[:2])
        if axis == result.rank - 2:
            return self.result_cut(result, axis, a, None)
        return self.result_cut(result, axis, None if axis == result.rank - 1 else a, b)

    def sums(self, operands: Types) -> tuple[Cut, ...]:
        if not (has_float_totals(operands) or self._has_integer_totals(operands)):
            return ()
        return (self.sum_cut(operands, operands[0].rank - 1, operands[1].rank - 2),)

    def partial(self, operands: Types, first: bool, last: bool) -> SumStep:
        if self._has_integer_totals(operands):
            return SumStep(PartialMatMul(carried=not first), (0, 1))
        return super().partial(operands, first, last)

    def finish(self, operands: Types, result: TensorType) -> SumStep | None:
        if self._has_integer_totals(operands):
            return SumStep(Finish(self, operands), (2,) * self.bias)
        return None

    def _has_integer_totals(self, operands: Types) -> bool:
        a, b = operands[:2]
        return (
            total_dtype(a) is DType.INT32
            and b.dtype is DType.INT8
            and b.quantisation is not None
            and b.quantisation.axis in (None, b.rank - 1)
            and not (self.scale or self.addend)
        )


@dataclass(frozen=True)
class Determinant(Op):
    """Of each square matrix in the last two axes."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        require(x.dtype.is_float and not x.dtype.is_packed, "it works on unpacked floats")
        require(x.rank >= 2 and x.shape[-1] == x.shape[-2], "its matrices must be square")
        return (x.with_shape(x.shape[:-2]),)

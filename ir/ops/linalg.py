"""Linear algebra, and the element-wise work that any product can do on its own result."""

from dataclasses import dataclass, replace

from ir.cuts import Cut, Reach, broadcast_reach
from ir.dims import Shape, upper
from ir.dtypes import DType
from ir.op import Op, SumStep, Types, broadcast_shapes, element_count, require, require_count
from ir.ops.elementwise import Unary
from ir.ops.narrow import Narrow
from ir.ops.partial import Finish, PartialMatMul, total_dtype
from ir.ops.rounding import Rounded
from ir.types import TensorType


@dataclass(frozen=True, kw_only=True)
class Product(Rounded, abstract=True):
    """`activation(product(a, b) * scale + bias + addend)`.

    The operands are `a` and `b`, then those of `scale`, `bias` and `addend` that the flags name.
    Scale and bias have one value per channel, so a batch norm is fused without copying the
    weights. The addend has the result's shape: it is a residual that can be accumulated into.

    A float32 product may have `narrow` weights. Then `b` is their codes, and their other operands
    come right after it. Only a matrix product with one matrix of weights can have blocks.
    """

    scale: bool = False
    bias: bool = False
    addend: bool = False
    activation: Unary | None = None
    narrow: Narrow | None = None
    dtype: DType | None = None
    """The result's, if `a` is quantised and has another. A float32 result takes a float32 bias."""

    @property
    def factor_count(self) -> int:
        """How many operands come before the epilogue's."""
        return 1 + self.narrow.operand_count if self.narrow else 2

    @property
    def scale_index(self) -> int | None:
        return self.factor_count if self.scale else None

    @property
    def bias_index(self) -> int | None:
        return self.factor_count + self.scale if self.bias else None

    @property
    def addend_index(self) -> int | None:
        return self.factor_count + self.scale + self.bias if self.addend else None

    def channel_axis(self, rank: int) -> int:
        """The axis of the result that scale and bias run along."""
        raise NotImplementedError

    def product_shape(self, a: Shape, b: Shape) -> Shape:
        raise NotImplementedError

    def block_counts(self, operands: Types) -> Shape:
        """The axes that narrow weights' scales and zero points have before the channels."""
        require(not (self.narrow and self.narrow.block), "its weights can't have blocks")
        return ()

    def infer(self, operands: Types) -> Types:
        require_count(operands, self.factor_count + self.scale + self.bias + self.addend)
        shape = self.product_shape(operands[0].shape, operands[1].shape)
        channels = shape[self.channel_axis(len(shape))]
        wide = operands
        if self.narrow:
            require(operands[0].dtype is DType.FLOAT32, "only float32 has narrow weights")
            self.narrow.check(
                operands[1 : self.factor_count], (*self.block_counts(operands), channels)
            )
            wide = (operands[0], *operands[self.factor_count :])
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
            or all(t.dtype is operands[0].dtype or t.quantisation for t in wide),
            "its operands must have one dtype; cast them first",
        )
        require(
            not self.dtype or operands[0].quantisation is not None,
            "only a quantised product can have a result of another dtype",
        )
        return (TensorType(self.dtype, shape) if self.dtype else operands[0].with_shape(shape),)

    def result_cut(
        self, result: TensorType, axis: int, a: Reach | None, b: Reach | None, grain: int = 1
    ) -> Cut:
        """A cut of the result that reads so much of `a` and `b`, and the epilogue's share."""
        channels = Reach(0) if axis == self.channel_axis(result.rank) else None
        epilogue = (channels,) * (self.scale + self.bias) + (Reach(axis),) * self.addend
        has_blocks = self.narrow is not None and self.narrow.block > 0
        parameters = (Reach(1) if channels and has_blocks else channels,) * (self.factor_count - 2)
        return Cut(result.static_shape[axis], (a, b, *parameters, *epilogue), grain)

    def sum_cut(self, operands: Types, a_axis: int, b_axis: int) -> Cut:
        weights = self.narrow or Narrow()
        epilogue = (None,) * (len(operands) - self.factor_count)
        reads = (Reach(a_axis), *weights.depth_reads(b_axis), *epilogue)
        return Cut(operands[0].static_shape[a_axis], reads, weights.block or 1)

    def partial(self, operands: Types, first: bool, last: bool) -> SumStep:
        op = replace(self, activation=self.activation if last else None)
        if first:
            return SumStep(op, tuple(range(len(operands))))
        kept = range(self.factor_count + self.scale)
        return SumStep(replace(op, bias=False, addend=True), tuple(kept))


def has_float_totals(operands: Types) -> bool:
    """Whether a product of these can be summed in pieces through its own addend."""
    return not any(t.quantisation for t in operands) and total_dtype(operands[0]) is not None


@dataclass(frozen=True)
class MatMul(Product):
    """`a[..., M, K] @ b[..., K, N]`, with the leading axes broadcast. Both have rank 2 or more."""

    def channel_axis(self, rank: int) -> int:
        return rank - 1

    def product_shape(self, a: Shape, b: Shape) -> Shape:
        require(len(a) >= 2 and len(b) >= 2, "its operands need at least two axes; reshape them")
        depth = self.narrow.code_count(a[-1]) if self.narrow else a[-1]
        require(depth == b[-2], f"the inner dimensions {depth} and {b[-2]} differ")
        return (*broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])

    def block_counts(self, operands: Types) -> Shape:
        if self.narrow and self.narrow.block and operands[1].rank == 2:
            return (self.narrow.block_count(operands[0].shape[-1]),)
        return super().block_counts(operands)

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
            and len(set(b.quantisation.zero_points)) == 1
            and not (self.scale or self.addend or self.dtype)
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

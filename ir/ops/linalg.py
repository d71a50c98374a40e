"""Matrix products."""

from dataclasses import dataclass

from ir.cuts import Cut, broadcast_reach
from ir.dims import Shape, upper
from ir.dtypes import DType
from ir.op import Stage, Types, broadcast_shapes, element_count, require
from ir.ops.epilogue import Product, has_float_totals
from ir.ops.partial import Finish, PartialMatMul, total_dtype
from ir.types import TensorType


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

    def partial(self, operands: Types, first: bool, last: bool) -> Stage:
        if self._has_integer_totals(operands):
            return Stage(PartialMatMul(carried=not first), (0, 1))
        return super().partial(operands, first, last)

    def finish(self, operands: Types, result: TensorType) -> Stage | None:
        if self._has_integer_totals(operands):
            return Stage(Finish(self, operands), (2,) * self.bias)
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

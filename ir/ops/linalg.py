"""Matrix products."""

from dataclasses import dataclass

from ir.dims import Shape, upper
from ir.op import Types, broadcast_shapes, element_count, require
from ir.ops.epilogue import Product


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

"""Matrix products and determinants."""

from ir.dtypes import DType
from ir.graph import Tensor
from ir.op import Op, require
from ir.ops.elementwise import Add, Mul
from ir.ops.linalg import Determinant, MatMul
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import converts


def matrix_product(g: Builder, op: Op, a: Tensor, b: Tensor, *rest: Tensor) -> Tensor:
    """As in numpy, a vector stands for a matrix whose added axis is then dropped."""
    require(a.type.rank > 0 and b.type.rank > 0, "its operands can't be scalars")
    is_row, is_column = a.type.rank == 1, b.type.rank == 1
    y = g.apply(
        op, g.unsqueeze(a, 0) if is_row else a, g.unsqueeze(b, 1) if is_column else b, *rest
    )
    *batch, rows, columns = y.type.shape
    return g.reshape(y, (*batch, *[rows][is_row:], *[columns][is_column:]))


@converts("MatMul")
def matmul(node: Context, g: Builder) -> Tensor:
    return matrix_product(g, MatMul(), *node.operands())


@converts("Gemm")
def gemm(node: Context, g: Builder) -> Tensor:
    a, b, c = node.operand(0), node.operand(1), node.optional(2)
    alpha, beta = node.number("alpha", 1.0), node.number("beta", 1.0)
    require(b.type.rank == 2, "its second input must be a matrix")
    a = g.move_axis(a, -1, -2) if node.flag("transA", False) and a.type.rank > 1 else a
    b = g.transpose(b, (1, 0)) if node.flag("transB", False) else b
    columns = b.type.shape[1]
    if c and alpha == beta == 1 and c.type.shape in ((columns,), (1, columns)):
        return matrix_product(g, MatMul(bias=True), a, b, g.reshape(c, (columns,)))
    y = matrix_product(g, MatMul(), a, b)
    is_fractional = a.type.dtype.is_integer and not (alpha.is_integer() and beta.is_integer())
    dtype = DType.FLOAT64 if is_fractional else a.type.dtype
    y = scaled(g, g.cast(y, dtype), alpha)
    if c and beta:
        y = g.apply(Add(), y, g.broadcast(scaled(g, g.cast(c, dtype), beta), y.type.shape))
    return g.cast(y, a.type.dtype)


@converts("Det")
def det(node: Context, g: Builder) -> Tensor:
    return g.apply(Determinant(), node.operand(0))


def scaled(g: Builder, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else g.apply(Mul(), x, factor)

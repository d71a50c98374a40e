"""The operators of ONNX Runtime's own domain that its quantiser writes."""

from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.op import Op
from ir.ops import elementwise as e
from ir.ops.integer import DequantiseLinear, IntegerMatMul
from ir.ops.linalg import MatMul
from ir.ops.normalisation import Softmax
from ir.ops.reduction import Reduce
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.converters.fused import plus
from planner.frontends.onnx.converters.linalg import matrix_product
from planner.frontends.onnx.converters.quantised import (
    dequantise,
    parameter,
    quantise,
    quantise_dynamically,
    real_factors,
    stored,
)
from planner.frontends.onnx.converters.spatial import averaged
from planner.frontends.onnx.registry import RUNTIME_DOMAIN, converts

converts("QuantizeLinear", domain=RUNTIME_DOMAIN)(quantise)
converts("DequantizeLinear", domain=RUNTIME_DOMAIN)(dequantise)


def _real(node: Context, g: Builder, index: int) -> Tensor:
    """An operand that is followed by its scale and its zero point."""
    scale, zero = parameter(node, g, index + 1), parameter(node, g, index + 2)
    return g.apply(DequantiseLinear(DType.FLOAT32), node.operand(index), scale, zero)


def _stored(node: Context, g: Builder, y: Tensor, index: int, like: int = 0) -> Tensor:
    return stored(node, g, y, index, node.operand(like).type.dtype)


@converts("QLinearAdd", "QLinearMul", domain=RUNTIME_DOMAIN)
def qlinear_binary(node: Context, g: Builder) -> Tensor:
    op = e.Add() if node.op_type == "QLinearAdd" else e.Mul()
    return _stored(node, g, g.apply(op, _real(node, g, 0), _real(node, g, 3)), 6)


@converts("QLinearSigmoid", "QLinearLeakyRelu", domain=RUNTIME_DOMAIN)
def qlinear_unary(node: Context, g: Builder) -> Tensor:
    is_sigmoid = node.op_type == "QLinearSigmoid"
    op: Op = e.Sigmoid() if is_sigmoid else e.LeakyRelu(node.number("alpha", 0.01))
    return _stored(node, g, g.apply(op, _real(node, g, 0)), 3)


@converts("QLinearGlobalAveragePool", domain=RUNTIME_DOMAIN)
def qlinear_global_pool(node: Context, g: Builder) -> Tensor:
    rank, is_last = node.operand(0).type.rank, node.flag("channels_last", False)
    mean = Reduce("mean", tuple(range(2 - is_last, rank - is_last)))
    return _stored(node, g, g.apply(mean, _real(node, g, 0)), 3)


@converts("QLinearAveragePool", domain=RUNTIME_DOMAIN)
def qlinear_average_pool(node: Context, g: Builder) -> Tensor:
    if node.flag("channels_last", False):
        raise UnsupportedError("it has channels last. Use the model from before optimisation.")
    return _stored(node, g, averaged(node, g, _real(node, g, 0)), 3)


@converts("QLinearSoftmax", domain=RUNTIME_DOMAIN)
def qlinear_softmax(node: Context, g: Builder) -> Tensor:
    x = _real(node, g, 0)
    axis = node.axis(x.type.rank, -1)
    rows, axis = (g.flatten(x, axis), 1) if node.integer("opset") < 13 else (x, axis)
    return _stored(node, g, g.reshape(g.apply(Softmax(axis), rows), x.type.shape), 3)


@converts("QLinearConcat", domain=RUNTIME_DOMAIN)
def qlinear_concat(node: Context, g: Builder) -> Tensor:
    parts = [_stored(node, g, _real(node, g, i), 0, like=1) for i in range(2, len(node.values), 3)]
    return g.concat(parts, node.axis(node.operand(2).type.rank))


@converts("QLinearWhere", domain=RUNTIME_DOMAIN)
def qlinear_where(node: Context, g: Builder) -> Tensor:
    y = g.apply(e.Where(), node.operand(0), _real(node, g, 1), _real(node, g, 4))
    return _stored(node, g, y, 7, like=1)


@converts("QGemm", domain=RUNTIME_DOMAIN)
def qgemm(node: Context, g: Builder) -> Tensor:
    flips, alpha = (
        (node.flag("transA", False), node.flag("transB", False)),
        node.number("alpha", 1.0),
    )

    def flipped(*pair: Tensor) -> list[Tensor]:
        return [g.transpose(t, (1, 0)) if flip else t for t, flip in zip(pair, flips, strict=True)]

    bias, columns = node.optional(6), node.operand(3).type.shape[not flips[1] :][:1]
    is_usual = alpha == 1 and (bias is None or bias.type.shape == columns)
    y_index = 7 if node.has(7) else None
    if is_usual and (factors := real_factors(node, g, int(not flips[1]), bias, y_index)):
        y = g.apply(MatMul(bias=bool(bias)), *flipped(*factors[:2]), *factors[2:])
    else:
        a, b = flipped(node.operand(0), node.operand(3))
        sums = g.apply(IntegerMatMul(), a, b, parameter(node, g, 2), parameter(node, g, 5))
        scale = g.apply(e.Mul(), parameter(node, g, 1), parameter(node, g, 4))
        scale = g.apply(e.Mul(), scale, alpha)
        y = g.apply(e.Mul(), g.cast(plus(g, sums, bias), DType.FLOAT32), scale)
    return _stored(node, g, y, 7, like=8) if node.has(7) else y


@converts("DynamicQuantizeMatMul", domain=RUNTIME_DOMAIN)
def dynamic_quantise_matmul(node: Context, g: Builder) -> Tensor:
    a, a_scale, a_zero = quantise_dynamically(g, node.operand(0))
    sums = matrix_product(g, IntegerMatMul(), a, node.operand(1), a_zero, parameter(node, g, 3))
    return _rescaled(g, sums, a_scale, parameter(node, g, 2), node.optional(4))


@converts("MatMulIntegerToFloat", domain=RUNTIME_DOMAIN)
def matmul_integer_to_float(node: Context, g: Builder) -> Tensor:
    a_scale, b_scale, a_zero, b_zero = (parameter(node, g, index) for index in range(2, 6))
    sums = matrix_product(g, IntegerMatMul(), node.operand(0), node.operand(1), a_zero, b_zero)
    return g.cast(
        _rescaled(g, sums, a_scale, b_scale, node.optional(6)), node.operand(2).type.dtype
    )


def _rescaled(
    g: Builder, sums: Tensor, first: Tensor, second: Tensor, bias: Tensor | None
) -> Tensor:
    y = g.apply(e.Mul(), g.cast(sums, DType.FLOAT32), g.apply(e.Mul(), first, second))
    return plus(g, y, bias and g.cast(bias, DType.FLOAT32))

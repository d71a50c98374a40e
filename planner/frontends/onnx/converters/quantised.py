"""Quantisation, and products of quantised operands."""

from collections.abc import Sequence

from ir.dims import ceildiv
from ir.dtypes import DType
from ir.graph import Tensor
from ir.op import require
from ir.ops.elementwise import Add, Cast, Clip, Div, Equal, Max, Min, Mul, Round, Sub, Where
from ir.ops.integer import DequantiseLinear, IntegerConv, IntegerMatMul, QuantiseLinear
from ir.ops.linalg import MatMul
from ir.ops.reduction import Reduce
from ir.ops.spatial import Conv
from ir.ops.views import resized
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.converters.linalg import matrix_product
from planner.frontends.onnx.converters.spatial import conv_window
from planner.frontends.onnx.registry import converts


def parameter(node: Context, g: Builder, index: int) -> Tensor:
    """A scale or a zero point as float32, and as a scalar if there is just one. Absent, it is 0."""
    value = g.cast(node.optional(index) or g.constant(0.0), DType.FLOAT32)
    return g.reshape(value, ()) if value.type.size == 1 else value


def _parameters(node: Context, g: Builder) -> tuple[Tensor, Tensor, Tensor]:
    """The first operand, its scale and its zero point, shaped so that they broadcast."""
    x, given = node.operand(0), [parameter(node, g, index) for index in (1, 2)]
    if not any(each.type.rank for each in given):
        return x, given[0], given[1]
    shape, block = x.type.shape, node.integer("block_size", 0)
    axis = node.axis(len(shape), 1)
    count = ceildiv(shape[axis], block) if block > 0 else shape[axis]
    expected = resized(shape, axis, count) if block > 0 else (count,)
    require(
        all(each.type.shape in ((), expected) for each in given),
        f"its scale and zero point must be scalars, or have the shape {list(expected)}",
    )
    if block <= 0:
        scale, zero = (g.along(each, axis, len(shape)) for each in given)
        return x, scale, zero
    blocked = (*shape[:axis], count, block, *shape[axis + 1 :])
    given = [g.unsqueeze(each, axis + 1) if each.type.rank else each for each in given]
    if count * block == shape[axis]:
        return g.reshape(x, blocked), given[0], given[1]
    whole = resized(shape, axis, count * block)
    scale, zero = (
        g.slice(g.reshape(g.broadcast(each, blocked), whole), axis, 0, shape[axis])
        for each in given
    )
    return x, scale, zero


@converts("QuantizeLinear")
def quantise(node: Context, g: Builder) -> Tensor:
    given = node.optional(2)
    dtype = given.type.dtype if given else node.dtype("output_dtype", DType.UINT8)
    x, scale, zero = _parameters(node, g)
    precision = node.dtype("precision", node.operand(1).type.dtype)
    if precision.is_float and precision.bits == 16:
        x = g.apply(Div(), g.cast(x, precision), g.cast(scale, precision))
        scale = g.constant(1, DType.FLOAT32)
    if dtype.is_float:
        y = g.apply(Add(), g.apply(Div(), g.cast(x, DType.FLOAT32), scale), zero)
        y = g.apply(Cast(dtype, node.flag("saturate", True)), y)
    elif dtype.is_packed:
        low = 0 if dtype.value.startswith("u") else -(1 << dtype.bits - 1)
        y = g.apply(QuantiseLinear(DType.INT8), x, scale, zero)
        y = g.cast(g.apply(Clip(low, low + (1 << dtype.bits) - 1), y), dtype)
    else:
        y = g.apply(QuantiseLinear(dtype), x, scale, zero)
    return g.reshape(y, node.operand(0).type.shape)


@converts("DequantizeLinear")
def dequantise(node: Context, g: Builder) -> Tensor:
    x, scale, zero = _parameters(node, g)
    if x.type.dtype.is_packed:
        x = g.cast(x, DType.INT8 if x.type.dtype.is_integer else DType.FLOAT16)
    dtype = node.dtype("output_dtype", node.operand(1).type.dtype)
    return g.reshape(g.apply(DequantiseLinear(dtype), x, scale, zero), node.operand(0).type.shape)


def quantise_dynamically(g: Builder, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The uint8 values, their scale, and their zero point as a float."""
    axes = tuple(range(x.type.rank))
    low = g.apply(Min(), g.apply(Reduce("min", axes, False), x), 0)
    high = g.apply(Max(), g.apply(Reduce("max", axes, False), x), 0)
    span = g.apply(Sub(), high, low)
    scale = g.apply(Where(), g.apply(Equal(), span, 0), 1, g.apply(Div(), span, 255))
    zero = g.apply(Round(), g.apply(Clip(0, 255), g.apply(Sub(), 0, g.apply(Div(), low, scale))))
    return g.apply(QuantiseLinear(DType.UINT8), x, scale, zero), scale, zero


@converts("DynamicQuantizeLinear")
def dynamic_quantise(node: Context, g: Builder) -> Sequence[Tensor]:
    y, scale, zero = quantise_dynamically(g, node.operand(0))
    return y, scale, g.cast(zero, DType.UINT8)


def _by_row(g: Builder, each: Tensor) -> Tensor:
    return g.unsqueeze(each, 1) if each.type.rank == 1 else each


@converts("MatMulInteger")
def matmul_integer(node: Context, g: Builder) -> Tensor:
    zeros = _by_row(g, parameter(node, g, 2)), parameter(node, g, 3)
    return matrix_product(g, IntegerMatMul(), node.operand(0), node.operand(1), *zeros)


def real_factors(
    node: Context, g: Builder, b_axis: int, bias: Tensor | None, y_index: int | None
) -> list[Tensor] | None:
    """The first two operands and the bias, dequantised, if the passes can fold that again.

    Each operand is followed by its scale and its zero point, and the result's are at `y_index`.
    The product's integers are then exactly those of the operator with operands for its scales.
    """
    a, b = node.operand(0), node.operand(3)
    scales = [parameter(node, g, index) for index in (1, 4, *filter(None, [y_index]))]
    zeros = [parameter(node, g, index + 1) for index in (1, 4, *filter(None, [y_index]))]
    values = [each.value for each in scales if each.value is not None]
    if len(values) < len(scales) or not all(
        each.is_constant for each in (*zeros, bias or scales[0])
    ):
        return None
    vectors = [each for each in (*scales, *zeros) if each.type.rank]
    channels = b.type.shape[b_axis:][:1] if b.is_constant and b.type.rank > 1 else None
    if any(each not in (scales[1], zeros[1]) or each.type.shape != channels for each in vectors):
        return None
    if not all(((each > 1e-30) & (each < 1e30)).all() for each in values):
        return None
    b_scale, b_zero = (
        g.along(each, b_axis % b.type.rank, b.type.rank) if each in vectors else each
        for each in (scales[1], zeros[1])
    )
    given = [(a, scales[0], zeros[0]), (b, b_scale, b_zero)]
    if bias:
        given.append((bias, g.apply(Mul(), *scales[:2]), g.constant(0, DType.FLOAT32)))
    return [g.emit(DequantiseLinear(DType.FLOAT32), *each)[0] for each in given]


def stored(node: Context, g: Builder, y: Tensor, index: int, dtype: DType) -> Tensor:
    """Quantised by the scale at `index` and the zero point after it."""
    return g.apply(
        QuantiseLinear(dtype), y, parameter(node, g, index), parameter(node, g, index + 1)
    )


@converts("QLinearMatMul")
def qlinear_matmul(node: Context, g: Builder) -> Tensor:
    if factors := real_factors(node, g, -1, None, 6):
        return stored(node, g, matrix_product(g, MatMul(), *factors), 6, node.operand(7).type.dtype)
    a_scale, a_zero = (_by_row(g, parameter(node, g, index)) for index in (1, 2))
    b_scale, b_zero, y_scale, y_zero = (parameter(node, g, index) for index in range(4, 8))
    scale = g.apply(Div(), g.apply(Mul(), a_scale, b_scale), _by_row(g, y_scale))
    rest = a_zero, b_zero, g.constant(0, DType.INT32), scale, _by_row(g, y_zero)
    op = IntegerMatMul(requantised=node.operand(7).type.dtype)
    return matrix_product(g, op, node.operand(0), node.operand(3), *rest)


@converts("ConvInteger")
def conv_integer(node: Context, g: Builder) -> Tensor:
    x, weights = node.operand(0), node.operand(1)
    op = IntegerConv(conv_window(node, x, weights), node.integer("group"))
    return g.apply(op, x, weights, parameter(node, g, 2), parameter(node, g, 3))


@converts("QLinearConv")
def qlinear_conv(node: Context, g: Builder) -> Tensor:
    x, weights, dtype = node.operand(0), node.operand(3), node.operand(7).type.dtype
    window, groups = conv_window(node, x, weights), node.integer("group")
    if factors := real_factors(node, g, 0, node.optional(8), 6):
        return stored(node, g, g.apply(Conv(window, groups, bias=node.has(8)), *factors), 6, dtype)
    x_scale, x_zero, w_scale, w_zero, y_scale, y_zero = (
        parameter(node, g, index) for index in (1, 2, 4, 5, 6, 7)
    )
    scale = g.apply(Div(), g.apply(Mul(), x_scale, w_scale), y_scale)
    bias = node.optional(8) or g.constant(0, DType.INT32)
    op = IntegerConv(window, groups, requantised=dtype)
    return g.apply(op, x, weights, x_zero, w_zero, bias, scale, y_zero)

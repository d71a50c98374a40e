"""Converters for the operators that compute: products, windows and element-wise work."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from ir.dims import fixed_shape
from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Tensor
from ir.op import Op
from ir.ops import elementwise as ops
from ir.ops.elementwise import Floor, SquaredDifference
from ir.ops.linalg import MatMul
from ir.ops.normalisation import Softmax, UnitLength
from ir.ops.reduction import ArgReduce, Cumulative, Reduce
from ir.ops.sampling import Coordinates, Resize, Rounding
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from ir.ops.views import Transpose
from planner.formats.tflite.builtins import ARITHMETIC, BINARY, DEPTHWISE_AXES, REDUCTIONS, UNARY
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.windows import ACTIVATIONS, padded_window
from planner.frontends.tflite.scope import Context, expressible

Converter = Callable[[Context], Tensor | Sequence[Tensor]]


_SMALLEST_NORM = 1e-6


def _activation(options: Table) -> ops.Unary | None:
    """TFLM's kernels only clamp: they ignore a fused tanh, where LiteRT's refuse it."""
    activation = ACTIVATIONS.get(options.fused_activation_function, ops.Tanh())
    expressible(activation != ops.Tanh())
    return activation


def _transposed(context: Context, tensor: Tensor, permutation: tuple[int, ...]) -> Tensor:
    if tensor.is_constant:
        return context.scope.transposed(tensor, permutation)
    return context.apply(Transpose(permutation), tensor)


def _bias(context: Context, position: int) -> tuple[Tensor, ...]:
    if not context.has(position):
        return ()
    bias = context.operand(position)
    return (context.reshaped(bias, (bias.type.size,)),)


def _require_one_kind(x: Tensor, weights: Tensor) -> None:
    """Float activations with integer weights are quantised on the fly, which only LiteRT does."""
    expressible(x.type.dtype.is_float == weights.type.dtype.is_float)


def _window(options: Table, x: Tensor, weights: Tensor) -> Window:
    return padded_window(
        options.padding,
        x.type.shape[1:3],
        weights.type.static_shape[1:3],
        (options.stride_h, options.stride_w),
        (options.dilation_h_factor, options.dilation_w_factor),
    )


def _convolve(context: Context, options: Table, weights: Tensor) -> Tensor:
    x, bias = context.image(0), _bias(context, 2)
    _require_one_kind(x, weights)
    groups = x.type.static_shape[3] // max(weights.type.static_shape[3], 1)
    window, activation = _window(options, x, weights), _activation(options)
    op = Conv(window, groups, channels_last=True, bias=bool(bias), activation=activation)
    return context.compute(op, x, weights, *bias)


def _conv(context: Context) -> Tensor:
    return _convolve(context, context.options("Conv2DOptions"), context.image(1))


def _depthwise(context: Context) -> Tensor:
    weights = _transposed(context, context.image(1), DEPTHWISE_AXES)
    return _convolve(context, context.options("DepthwiseConv2DOptions"), weights)


def _transpose_conv(context: Context) -> Tensor:
    options, x, bias = context.options("TransposeConvOptions"), context.image(2), _bias(context, 3)
    weights = _transposed(context, context.image(1), (3, 1, 2, 0))
    _require_one_kind(x, weights)
    size, strides = weights.type.static_shape[1:3], (options.stride_h, options.stride_w)
    grown = context.result_type().static_shape[1:3]
    window = padded_window(options.padding, grown, size, strides, (1, 1))
    spare = [
        (x.type.static_shape[1 + axis] - 1) * strides[axis] + size[axis] - before - grown[axis]
        for axis, before in enumerate(fixed_shape(window.before))
    ]
    op = ConvTranspose(
        replace(window, after=tuple(max(each, 0) for each in spare)),
        extra=tuple(max(-each, 0) for each in spare),
        channels_last=True,
        bias=bool(bias),
        activation=_activation(options),
    )
    return context.compute(op, x, weights, *bias)


def _pool(reduction: Literal["max", "average"], context: Context) -> Tensor:
    options, x = context.options("Pool2DOptions"), context.image(0)
    size = (options.filter_height, options.filter_width)
    strides = (options.stride_h, options.stride_w)
    window = padded_window(options.padding, x.type.shape[1:3], size, strides, (1, 1))
    return context.compute(Pool(reduction, window, True, activation=_activation(options)), x)


def _resize(mode: Literal["nearest", "linear"], kind: str, context: Context) -> Tensor:
    options, is_nearest = context.options(kind), mode == "nearest"
    expressible(not (options.align_corners and options.half_pixel_centers))
    coordinates: Coordinates = "align_corners" if options.align_corners else "asymmetric"
    if options.half_pixel_centers:
        coordinates = "tf_half_pixel_for_nn" if is_nearest else "half_pixel"
    op = Resize((1, 2), tuple(context.integers(1, 2)), mode, coordinates)
    if is_nearest:
        rounding: Rounding = "round_prefer_ceil" if options.align_corners else "floor"
        op = replace(op, rounding=rounding, single_precision=True)
    return context.compute(op, context.image(0))


def _fully_connected(context: Context) -> Tensor:
    options, x, weights = (
        context.options("FullyConnectedOptions"),
        context.operand(0),
        context.operand(1),
    )
    expressible(options.weights_format == 0 and weights.type.rank == 2)
    _require_one_kind(x, weights)
    depth, result = weights.type.static_shape[1], context.result_type()
    if x.type.rank < 2 or x.type.shape[:-1] != result.shape[:-1]:
        x = context.reshaped(x, (math.prod(x.type.static_shape) // max(depth, 1), depth))
    bias = _bias(context, 2)
    op = MatMul(bias=bool(bias), activation=_activation(options))
    product = context.compute(op, x, _transposed(context, weights, (1, 0)), *bias)
    return context.reshaped(product, result.shape)


def _batch_matmul(context: Context) -> Tensor:
    options, operands = context.options("BatchMatMulOptions"), []
    _require_one_kind(context.operand(0), context.operand(1))
    for position, is_adjoint in enumerate((options.adj_x, options.adj_y)):
        operand = context.operand(position)
        rank = operand.type.rank
        if is_adjoint and rank >= 2:
            operand = _transposed(context, operand, (*range(rank - 2), rank - 1, rank - 2))
        operands.append(operand)
    expressible(context.result_type().dtype is operands[0].type.dtype)
    return context.compute(MatMul(), *operands)


def _plain(op: Op, count: int, context: Context) -> Tensor:
    return context.compute(op, *map(context.operand, range(count)))


def _binary(op: type[ops.Binary], options: str, context: Context) -> Tensor:
    return _plain(op(_activation(context.options(options))), 2, context)


def _float_operands(context: Context, count: int) -> list[Tensor]:
    """For operators that we compose of several, which would round twice if quantised."""
    operands = [context.operand(position) for position in range(count)]
    expressible(operands and not any(each.type.quantisation for each in operands))
    return operands


def _square(context: Context) -> Tensor:
    (x,) = _float_operands(context, 1)
    return context.apply(ops.Mul(), x, x)


def _squared_difference(context: Context) -> Tensor:
    if context.result_type().quantisation:
        return _plain(SquaredDifference(), 2, context)
    difference = context.apply(ops.Sub(), *_float_operands(context, 2))
    return context.apply(ops.Mul(), difference, difference)


def _prelu(context: Context) -> Tensor:
    x, slope = context.operand(0), context.operand(1)
    if (x.type.dtype, slope.type.dtype) == (DType.INT16, DType.INT8):
        # Like other weights, the slopes of a 16-bit model have 8 bits.
        slope = context.widened(slope, DType.INT16)
    return context.compute(ops.PRelu(), x, slope)


def _add_n(context: Context) -> Tensor:
    total, *others = _float_operands(context, max(len(context.operator.inputs), 2))
    for other in others:
        total = context.apply(ops.Add(), total, other)
    return total


def _floor_div(context: Context) -> Tensor:
    expressible(context.result_type().dtype.is_float)
    return context.apply(Floor(), context.apply(ops.Div(), *_float_operands(context, 2)))


def _cumsum(context: Context) -> Tensor:
    options, (x,) = context.options("CumsumOptions"), _float_operands(context, 1)
    axis = context.axis(context.integers(1, 1)[0], x.type.rank)
    return context.apply(Cumulative("sum", axis, options.exclusive, options.reverse), x)


def _l2_normalisation(context: Context) -> Tensor:
    expressible(not context.options("L2NormOptions").fused_activation_function)
    x = context.operand(0)
    if x.type.quantisation:
        return context.compute(UnitLength(), x)
    expressible(x.type.dtype.is_float)
    total = context.apply(
        Reduce("sum", (context.axis(-1, x.type.rank),)), context.apply(ops.Mul(), x, x)
    )
    norm = context.apply(ops.Clip(low=_SMALLEST_NORM), context.apply(ops.Sqrt(), total))
    return context.apply(ops.Div(), x, norm)


def _softmax(context: Context, log: bool = False) -> Tensor:
    x, result = context.operand(0), context.result_type()
    beta = 1.0 if log else context.options("SoftmaxOptions").beta
    widened = None if result.dtype is x.type.dtype else result.dtype
    return context.compute(Softmax(context.axis(-1, x.type.rank), beta, log, dtype=widened), x)


def _reduce(reduction: Literal["sum", "mean", "max", "min", "prod"], context: Context) -> Tensor:
    x = context.operand(0)
    axes = sorted({context.axis(axis, x.type.rank) for axis in context.integers(1)})
    op = Reduce(reduction, tuple(axes), context.options("ReducerOptions").keep_dims)
    return context.reshaped(context.compute(op, x), context.result_type().shape)


def _arg_reduce(reduction: Literal["max", "min"], context: Context) -> Tensor:
    x, result = context.operand(0), context.result_type()
    axis = context.axis(context.integers(1, 1)[0], x.type.rank)
    indices = context.apply(ops.Cast(result.dtype), context.apply(ArgReduce(reduction, axis), x))
    return context.reshaped(indices, result.shape)


def _requantise(context: Context) -> Tensor:
    x, result = context.operand(0), context.result_type()
    is_cast = x.type.dtype is DType.FLOAT16 and result.dtype.is_float
    if not is_cast and not all(t.dtype.is_float or t.quantisation for t in (x.type, result)):
        raise GraphError(f"{context.label} has an integer tensor with no scale")
    return context.compute((ops.Cast if is_cast else ops.Requantise)(result.dtype), x)


CONVERTERS: dict[str, Converter] = {
    **{name: partial(_plain, op, 1) for name, op in UNARY.items()},
    **{name: partial(_plain, op, 2) for name, op in BINARY.items()},
    **{name: partial(_binary, *entry) for name, entry in ARITHMETIC.items()},
    **{name: partial(_reduce, reduction) for name, reduction in REDUCTIONS.items()},
    "ADD_N": _add_n,
    "ARG_MAX": partial(_arg_reduce, "max"),
    "ARG_MIN": partial(_arg_reduce, "min"),
    "AVERAGE_POOL_2D": partial(_pool, "average"),
    "BATCH_MATMUL": _batch_matmul,
    "CAST": lambda context: _plain(ops.Cast(context.result_type().dtype), 1, context),
    "CONV_2D": _conv,
    "CUMSUM": _cumsum,
    "DEPTHWISE_CONV_2D": _depthwise,
    "DEQUANTIZE": _requantise,
    "FLOOR_DIV": _floor_div,
    "FULLY_CONNECTED": _fully_connected,
    "GELU": lambda context: _plain(
        ops.Gelu(context.options("GeluOptions").approximate), 1, context
    ),
    "L2_NORMALIZATION": _l2_normalisation,
    "LEAKY_RELU": lambda c: _plain(ops.LeakyRelu(c.options("LeakyReluOptions").alpha), 1, c),
    "LOG_SOFTMAX": partial(_softmax, log=True),
    "MAX_POOL_2D": partial(_pool, "max"),
    "NOT_EQUAL": lambda context: context.apply(ops.Not(), _plain(ops.Equal(), 2, context)),
    "PRELU": _prelu,
    "QUANTIZE": _requantise,
    "REDUCE_ALL": partial(_reduce, "min"),
    "REDUCE_ANY": partial(_reduce, "max"),
    "RESIZE_BILINEAR": partial(_resize, "linear", "ResizeBilinearOptions"),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, "nearest", "ResizeNearestNeighborOptions"),
    "SELECT_V2": partial(_plain, ops.Where(), 3),
    "SOFTMAX": _softmax,
    "SQUARE": _square,
    "SQUARED_DIFFERENCE": _squared_difference,
    "TRANSPOSE_CONV": _transpose_conv,
}

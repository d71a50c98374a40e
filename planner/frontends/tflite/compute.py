"""Converters for the operators that compute: products, windows and element-wise work."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from ir.dims import Shape, fixed, fixed_shape, product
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
from planner.formats.tflite.builtins import ARITHMETIC, BINARY, DEPTHWISE_AXES, REDUCTIONS, UNARY
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.windows import ACTIVATIONS, SAME, padded_window
from planner.frontends.tflite.scope import Context, Converter, expressible

_SMALLEST_NORM = 1e-6


def _activation(options: Table) -> ops.Unary | None:
    """TFLM's kernels only clamp: they ignore a fused tanh, where LiteRT's refuse it."""
    activation = ACTIVATIONS.get(options.fused_activation_function, ops.Tanh())
    expressible(activation != ops.Tanh())
    return activation


def _bias(context: Context, position: int) -> tuple[Tensor, ...]:
    if not context.has(position):
        return ()
    bias = context.operand(position)
    return (context.reshaped(bias, (bias.type.size,)),)


def _weights(context: Context, x: Tensor, weights: Tensor) -> Tensor:
    """Float activations meet a dynamic-range model's weights as they are.

    LiteRT quantises the activations on the fly there, which adds an error that we don't.
    """
    dtype, is_stock = weights.type.dtype, context.scope.known is None
    if x.type.dtype.is_float == dtype.is_float:
        is_packed = dtype is DType.INT4 and not is_stock
        return context.widened(weights, DType.INT8) if is_packed else weights
    expressible(not is_stock and weights.is_constant and weights.type.quantisation)
    return context.signed(weights)


def _window(options: Table, spatial: Shape, weights: Tensor, is_dilated: bool = True) -> Window:
    axes = "dhw"[-len(spatial) :]
    strides = tuple(getattr(options, f"stride_{axis}") for axis in axes)
    dilations = (getattr(options, f"dilation_{a}_factor") if is_dilated else 1 for a in axes)
    size = weights.type.static_shape[1:-1]
    return padded_window(options.padding, spatial, size, strides, tuple(dilations))


def _convolve(context: Context, options: Table, weights: Tensor) -> Tensor:
    x, bias = context.image(0, weights.type.rank), _bias(context, 2)
    groups = fixed(x.type.shape[-1]) // max(weights.type.static_shape[-1], 1)
    window, activation = _window(options, x.type.shape[1:-1], weights), _activation(options)
    op = Conv(window, groups, channels_last=True, bias=bool(bias), activation=activation)
    return context.compute(op, x, _weights(context, x, weights), *bias)


def _conv(context: Context) -> Tensor:
    return _convolve(context, context.options("Conv2DOptions"), context.image(1))


def _conv_3d(context: Context) -> Tensor:
    weights = context.transposed(context.image(1, 5), (4, 0, 1, 2, 3))
    return _convolve(context, context.options("Conv3DOptions"), weights)


def _depthwise(context: Context) -> Tensor:
    weights = context.transposed(context.image(1), DEPTHWISE_AXES)
    return _convolve(context, context.options("DepthwiseConv2DOptions"), weights)


def _convolve_transposed(
    context: Context, options: Table, operands: Sequence[Tensor], grown: Shape
) -> Tensor:
    """`operands` are the image, the weights in our layout, and any bias."""
    x, weights, *bias = operands
    window = _window(options, grown, weights, options.kind == "Conv3DOptions")
    spare = fixed_shape(
        (dim - 1) * window.strides[axis] + window.reach(axis) - window.before[axis] - grown[axis]
        for axis, dim in enumerate(x.type.shape[1:-1])
    )
    op = ConvTranspose(
        replace(window, after=tuple(max(each, 0) for each in spare)),
        extra=tuple(max(-each, 0) for each in spare),
        channels_last=True,
        bias=bool(bias),
        activation=_activation(options),
    )
    return context.compute(op, x, _weights(context, x, weights), *bias)


def _transpose_conv(kind: str, axes: tuple[int, ...], context: Context) -> Tensor:
    rank = len(axes)
    x, weights = context.image(2, rank), context.transposed(context.image(1, rank), axes)
    shape = context.result_shape(lambda: context.dims(0, rank))
    if len(shape) != rank:
        raise GraphError(f"{context.label} needs {rank} axes in its result")
    operands = (x, weights, *_bias(context, 3))
    return _convolve_transposed(context, context.options(kind), operands, shape[1:-1])


def _transpose_conv_with_bias(context: Context) -> Tensor:
    """MediaPipe's own. Its options are three int32: the padding from 1 up, and the strides."""
    given = bytes(context.operator.custom_options)
    expressible(len(given) >= 12)
    padding, across, down = struct.unpack_from("<3i", given)
    options = Table("TransposeConvOptions", padding=padding - 1, stride_w=across, stride_h=down)
    x, weights = context.image(0), context.transposed(context.image(1), (3, 1, 2, 0))
    axes = zip(x.type.shape[1:3], (down, across), weights.type.static_shape[1:3], strict=True)
    is_same = options.padding == SAME
    grown = tuple(dim * by if is_same else (dim - 1) * by + size for dim, by, size in axes)
    return _convolve_transposed(context, options, (x, weights, *_bias(context, 2)), grown)


def _pool_window(options: Table, x: Tensor) -> Window:
    size = (options.filter_height, options.filter_width)
    strides = (options.stride_h, options.stride_w)
    return padded_window(options.padding, x.type.shape[1:3], size, strides, (1, 1))


def _pool(reduction: Literal["max", "average"], context: Context) -> Tensor:
    options, x = context.options("Pool2DOptions"), context.image(0)
    op = Pool(reduction, _pool_window(options, x), True, activation=_activation(options))
    return context.compute(op, x)


def _l2_pool(context: Context) -> Tensor:
    options, x = context.options("Pool2DOptions"), context.real(context.image(0))
    op = Pool("average", _pool_window(options, x), True)
    root = context.apply(ops.Sqrt(), context.apply(op, context.apply(ops.Mul(), x, x)))
    return _activated(context, options, root)


def _activated(context: Context, options: Table, x: Tensor) -> Tensor:
    activation = _activation(options)
    return context.apply(activation, x) if activation else x


def _local_response_normalisation(context: Context) -> Tensor:
    """The window slides over the channels, which are the pool's one spatial axis."""
    options, x = (
        context.options("LocalResponseNormalizationOptions"),
        context.real(context.image(0)),
    )
    *outer, channels = x.type.shape
    radius, size = (options.radius,), 2 * options.radius + 1
    squares = context.reshaped(context.apply(ops.Mul(), x, x), (product(outer), channels, 1))
    pool = Pool("average", Window.of((size,), padding=options.radius), True, radius, radius)
    y = context.reshaped(context.apply(pool, squares), x.type.shape)
    steps = ((ops.Mul, options.alpha * size), (ops.Add, options.bias), (ops.Pow, -options.beta))
    for op, value in steps:
        y = context.apply(op(), y, context.literal(value, x.type.dtype))
    return context.apply(ops.Mul(), x, y)


def _resize(mode: Literal["nearest", "linear"], kind: str, context: Context) -> Tensor:
    options, is_nearest = context.options(kind), mode == "nearest"
    expressible(not (options.align_corners and options.half_pixel_centers))
    coordinates: Coordinates = "align_corners" if options.align_corners else "asymmetric"
    if options.half_pixel_centers:
        coordinates = "tf_half_pixel_for_nn" if is_nearest else "half_pixel"
    op = Resize((1, 2), tuple(context.dims(1, 2)), mode, coordinates)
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
    depth, filters = weights.type.static_shape[::-1]
    rows = x.type.size // max(depth, 1)
    shape = context.result_shape(
        lambda: (*x.type.shape[:-1], filters) if options.keep_num_dims else (rows, filters)
    )
    if x.type.rank < 2 or x.type.shape[:-1] != shape[:-1]:
        x = context.reshaped(x, (rows, depth))
    bias = _bias(context, 2)
    op = MatMul(bias=bool(bias), activation=_activation(options))
    weights = _weights(context, x, context.transposed(weights, (1, 0)))
    return context.reshaped(context.compute(op, x, weights, *bias), shape)


def _batch_matmul(context: Context) -> Tensor:
    options, operands = context.options("BatchMatMulOptions"), []
    for position, is_adjoint in enumerate((options.adj_x, options.adj_y)):
        operand = context.operand(position)
        rank = operand.type.rank
        if is_adjoint and rank >= 2:
            operand = context.transposed(operand, (*range(rank - 2), rank - 1, rank - 2))
        operands.append(operand)
    a, b = operands
    expressible(context.result_type().dtype is a.type.dtype)
    return context.compute(MatMul(), a, _weights(context, a, b))


def _plain(op: Op, count: int, context: Context) -> Tensor:
    return context.compute(op, *map(context.operand, range(count)))


def _binary(op: type[ops.Binary], options: str, context: Context) -> Tensor:
    return _plain(op(_activation(context.options(options))), 2, context)


def _real_operands(context: Context, count: int) -> list[Tensor]:
    """For operators that we compose of several, which would round twice if quantised."""
    return [context.real(context.operand(position)) for position in range(count)]


def _square(context: Context) -> Tensor:
    return context.compute(ops.Mul(), context.operand(0), context.operand(0))


def _squared_difference(context: Context) -> Tensor:
    if context.result_type().quantisation:
        return _plain(SquaredDifference(), 2, context)
    difference = context.apply(ops.Sub(), *_real_operands(context, 2))
    return context.apply(ops.Mul(), difference, difference)


def _atan2(context: Context) -> Tensor:
    y, x = _real_operands(context, 2)
    zero, half_turn, back = (context.literal(v, x.type.dtype) for v in (0, math.pi, -math.pi))
    slope = context.apply(ops.ReplaceNaN(), context.apply(ops.Div(), y, x))
    turn = context.apply(ops.Where(), context.apply(ops.Less(), y, zero), back, half_turn)
    turn = context.apply(ops.Where(), context.apply(ops.Less(), x, zero), turn, zero)
    return context.apply(ops.Add(), context.apply(ops.Atan(), slope), turn)


def _select(context: Context) -> Tensor:
    """A condition of one axis picks whole rows."""
    condition, x = context.operand(0), context.operand(1)
    if condition.type.rank == 1:
        condition = context.reshaped(condition, (*condition.type.shape, *(1,) * (x.type.rank - 1)))
    return context.compute(ops.Where(), condition, x, context.operand(2))


def _prelu(context: Context) -> Tensor:
    x, slope = context.operand(0), context.operand(1)
    if (x.type.dtype, slope.type.dtype) == (DType.INT16, DType.INT8):
        # Like other weights, the slopes of a 16-bit model have 8 bits.
        slope = context.widened(slope, DType.INT16)
    return context.compute(ops.PRelu(), x, slope)


def _add_n(context: Context) -> Tensor:
    total, *others = _real_operands(context, max(len(context.operator.inputs), 2))
    for other in others:
        total = context.apply(ops.Add(), total, other)
    return total


def _floor_div(context: Context) -> Tensor:
    a, b = _real_operands(context, 2)
    if a.type.dtype.is_float:
        return context.apply(Floor(), context.apply(ops.Div(), a, b))
    return context.apply(ops.FloorDiv(), a, b)


def _cumsum(context: Context) -> Tensor:
    options, (x,) = context.options("CumsumOptions"), _real_operands(context, 1)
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
    result = context.compute(op, x)
    return context.reshaped(result, context.result_shape(lambda: result.type.shape))


def _arg_reduce(reduction: Literal["max", "min"], context: Context) -> Tensor:
    x, result = context.operand(0), context.result_type()
    axis = context.axis(context.integers(1, 1)[0], x.type.rank)
    indices = context.apply(ops.Cast(result.dtype), context.apply(ArgReduce(reduction, axis), x))
    shape = context.result_shape(lambda: (*x.type.shape[:axis], *x.type.shape[axis + 1 :]))
    return context.reshaped(indices, shape)


def _requantise(context: Context) -> Tensor:
    x, result = context.operand(0), context.result_type()
    is_cast = x.type.dtype.is_float and result.dtype.is_float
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
    "ATAN2": _atan2,
    "BATCH_MATMUL": _batch_matmul,
    "BITWISE_XOR": partial(_plain, ops.Xor(), 2),
    "CAST": lambda context: _plain(ops.Cast(context.result_type().dtype), 1, context),
    "CONV_2D": _conv,
    "CONV_3D": _conv_3d,
    "CONV_3D_TRANSPOSE": partial(_transpose_conv, "Conv3DOptions", (4, 0, 1, 2, 3)),
    "CUMSUM": _cumsum,
    "DEPTHWISE_CONV_2D": _depthwise,
    "DEQUANTIZE": _requantise,
    "FLOOR_DIV": _floor_div,
    "FULLY_CONNECTED": _fully_connected,
    "GELU": lambda context: _plain(
        ops.Gelu(context.options("GeluOptions").approximate), 1, context
    ),
    "L2_NORMALIZATION": _l2_normalisation,
    "L2_POOL_2D": _l2_pool,
    "LEAKY_RELU": lambda c: _plain(ops.LeakyRelu(c.options("LeakyReluOptions").alpha), 1, c),
    "LOCAL_RESPONSE_NORMALIZATION": _local_response_normalisation,
    "LOG_SOFTMAX": partial(_softmax, log=True),
    "MAX_POOL_2D": partial(_pool, "max"),
    "NOT_EQUAL": lambda context: context.apply(ops.Not(), _plain(ops.Equal(), 2, context)),
    "PRELU": _prelu,
    "QUANTIZE": _requantise,
    "REDUCE_ALL": partial(_reduce, "min"),
    "REDUCE_ANY": partial(_reduce, "max"),
    "RESIZE_BILINEAR": partial(_resize, "linear", "ResizeBilinearOptions"),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, "nearest", "ResizeNearestNeighborOptions"),
    "RIGHT_SHIFT": partial(_plain, ops.ShiftRight(), 2),
    "SELECT": _select,
    "SELECT_V2": partial(_plain, ops.Where(), 3),
    "SIGN": partial(_plain, ops.Sign(), 1),
    "SOFTMAX": _softmax,
    "SQUARE": _square,
    "SQUARED_DIFFERENCE": _squared_difference,
    "TRANSPOSE_CONV": partial(_transpose_conv, "TransposeConvOptions", (3, 1, 2, 0)),
}

CUSTOM: dict[str, Converter] = {"Convolution2DTransposeBias": _transpose_conv_with_bias}

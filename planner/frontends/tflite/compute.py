"""Converters for the operators that compute: products, windows, element-wise and recurrent."""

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
from ir.ops.linalg import MatMul
from ir.ops.math import Ceil, Cos, Elu, Floor, Mod, Round, Sin, SquaredDifference
from ir.ops.normalisation import Softmax, UnitLength
from ir.ops.ordering import ArgReduce, Cumulative
from ir.ops.recurrent_lite import SequenceLstm, Svdf
from ir.ops.reduction import Reduce
from ir.ops.resize import Coordinates, Resize, Rounding
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from ir.ops.views import Transpose
from planner.frontends.tflite.flatbuffer import Table
from planner.frontends.tflite.scope import Call, expressible
from planner.frontends.tflite.windows import ACTIVATIONS, padded_window

Converter = Callable[[Call], Tensor | Sequence[Tensor]]

DEPTHWISE_AXES = (3, 1, 2, 0)
"""Between TFLite's depthwise weights, `[1, height, width, out]`, and ours. Its own inverse."""

_LSTM_OPERANDS = (*range(9), *range(12, 16), 18, 19)
_SMALLEST_NORM = 1e-6


def _activation(options: Table) -> ops.Unary | None:
    """TFLM's kernels only clamp: they ignore a fused tanh, where LiteRT's refuse it."""
    activation = ACTIVATIONS.get(options.fused_activation_function, ops.Tanh())
    expressible(activation != ops.Tanh())
    return activation


def _transposed(call: Call, tensor: Tensor, permutation: tuple[int, ...]) -> Tensor:
    if tensor.is_constant:
        return call.scope.transposed(tensor, permutation)
    return call.apply(Transpose(permutation), tensor)


def _bias(call: Call, position: int) -> tuple[Tensor, ...]:
    if not call.has(position):
        return ()
    bias = call.operand(position)
    return (call.reshaped(bias, (bias.type.size,)),)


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


def _convolve(call: Call, options: Table, weights: Tensor) -> Tensor:
    x, bias = call.image(0), _bias(call, 2)
    _require_one_kind(x, weights)
    groups = x.type.static_shape[3] // max(weights.type.static_shape[3], 1)
    window, activation = _window(options, x, weights), _activation(options)
    op = Conv(window, groups, channels_last=True, bias=bool(bias), activation=activation)
    return call.compute(op, x, weights, *bias)


def _conv(call: Call) -> Tensor:
    return _convolve(call, call.options("Conv2DOptions"), call.image(1))


def _depthwise(call: Call) -> Tensor:
    weights = _transposed(call, call.image(1), DEPTHWISE_AXES)
    return _convolve(call, call.options("DepthwiseConv2DOptions"), weights)


def _transpose_conv(call: Call) -> Tensor:
    options, x, bias = call.options("TransposeConvOptions"), call.image(2), _bias(call, 3)
    weights = _transposed(call, call.image(1), (3, 1, 2, 0))
    _require_one_kind(x, weights)
    size, strides = weights.type.static_shape[1:3], (options.stride_h, options.stride_w)
    grown = call.result_type().static_shape[1:3]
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
    return call.compute(op, x, weights, *bias)


def _pool(reduction: Literal["max", "average"], call: Call) -> Tensor:
    options, x = call.options("Pool2DOptions"), call.image(0)
    size = (options.filter_height, options.filter_width)
    strides = (options.stride_h, options.stride_w)
    window = padded_window(options.padding, x.type.shape[1:3], size, strides, (1, 1))
    return call.compute(Pool(reduction, window, True, activation=_activation(options)), x)


def _resize(mode: Literal["nearest", "linear"], kind: str, call: Call) -> Tensor:
    options, is_nearest = call.options(kind), mode == "nearest"
    expressible(not (options.align_corners and options.half_pixel_centers))
    coordinates: Coordinates = "align_corners" if options.align_corners else "asymmetric"
    if options.half_pixel_centers:
        coordinates = "tf_half_pixel_for_nn" if is_nearest else "half_pixel"
    op = Resize((1, 2), tuple(call.integers(1, 2)), mode, coordinates)
    if is_nearest:
        rounding: Rounding = "round_prefer_ceil" if options.align_corners else "floor"
        op = replace(op, rounding=rounding, single_precision=True)
    return call.compute(op, call.image(0))


def _fully_connected(call: Call) -> Tensor:
    options, x, weights = call.options("FullyConnectedOptions"), call.operand(0), call.operand(1)
    expressible(options.weights_format == 0 and weights.type.rank == 2)
    _require_one_kind(x, weights)
    depth, result = weights.type.static_shape[1], call.result_type()
    if x.type.rank < 2 or x.type.shape[:-1] != result.shape[:-1]:
        x = call.reshaped(x, (math.prod(x.type.static_shape) // max(depth, 1), depth))
    bias = _bias(call, 2)
    op = MatMul(bias=bool(bias), activation=_activation(options))
    product = call.compute(op, x, _transposed(call, weights, (1, 0)), *bias)
    return call.reshaped(product, result.shape)


def _batch_matmul(call: Call) -> Tensor:
    options, operands = call.options("BatchMatMulOptions"), []
    _require_one_kind(call.operand(0), call.operand(1))
    for position, is_adjoint in enumerate((options.adj_x, options.adj_y)):
        operand = call.operand(position)
        rank = operand.type.rank
        if is_adjoint and rank >= 2:
            operand = _transposed(call, operand, (*range(rank - 2), rank - 1, rank - 2))
        operands.append(operand)
    expressible(call.result_type().dtype is operands[0].type.dtype)
    return call.compute(MatMul(), *operands)


def _plain(op: Op, count: int, call: Call) -> Tensor:
    return call.compute(op, *map(call.operand, range(count)))


def _binary(op: type[ops.Binary], options: str, call: Call) -> Tensor:
    return _plain(op(_activation(call.options(options))), 2, call)


def _float_operands(call: Call, count: int) -> list[Tensor]:
    """For operators that we compose of several, which would round twice if quantised."""
    operands = [call.operand(position) for position in range(count)]
    expressible(operands and not any(each.type.quantisation for each in operands))
    return operands


def _square(call: Call) -> Tensor:
    (x,) = _float_operands(call, 1)
    return call.apply(ops.Mul(), x, x)


def _squared_difference(call: Call) -> Tensor:
    if call.result_type().quantisation:
        return _plain(SquaredDifference(), 2, call)
    difference = call.apply(ops.Sub(), *_float_operands(call, 2))
    return call.apply(ops.Mul(), difference, difference)


def _prelu(call: Call) -> Tensor:
    x, slope = call.operand(0), call.operand(1)
    if (x.type.dtype, slope.type.dtype) == (DType.INT16, DType.INT8):
        # Like other weights, the slopes of a 16-bit model have 8 bits.
        slope = call.widened(slope, DType.INT16)
    return call.compute(ops.PRelu(), x, slope)


def _add_n(call: Call) -> Tensor:
    total, *others = _float_operands(call, max(len(call.operator.inputs), 2))
    for other in others:
        total = call.apply(ops.Add(), total, other)
    return total


def _floor_div(call: Call) -> Tensor:
    expressible(call.result_type().dtype.is_float)
    return call.apply(Floor(), call.apply(ops.Div(), *_float_operands(call, 2)))


def _cumsum(call: Call) -> Tensor:
    options, (x,) = call.options("CumsumOptions"), _float_operands(call, 1)
    axis = call.axis(call.integers(1, 1)[0], x.type.rank)
    return call.apply(Cumulative("sum", axis, options.exclusive, options.reverse), x)


def _l2_normalisation(call: Call) -> Tensor:
    expressible(not call.options("L2NormOptions").fused_activation_function)
    x = call.operand(0)
    if x.type.quantisation:
        return call.compute(UnitLength(), x)
    expressible(x.type.dtype.is_float)
    total = call.apply(Reduce("sum", (call.axis(-1, x.type.rank),)), call.apply(ops.Mul(), x, x))
    norm = call.apply(ops.Clip(low=_SMALLEST_NORM), call.apply(ops.Sqrt(), total))
    return call.apply(ops.Div(), x, norm)


def _softmax(call: Call, log: bool = False) -> Tensor:
    x, result = call.operand(0), call.result_type()
    beta = 1.0 if log else call.options("SoftmaxOptions").beta
    widened = None if result.dtype is x.type.dtype else result.dtype
    return call.compute(Softmax(call.axis(-1, x.type.rank), beta, log, dtype=widened), x)


def _reduce(reduction: Literal["sum", "mean", "max", "min", "prod"], call: Call) -> Tensor:
    x = call.operand(0)
    axes = sorted({call.axis(axis, x.type.rank) for axis in call.integers(1)})
    op = Reduce(reduction, tuple(axes), call.options("ReducerOptions").keep_dims)
    return call.reshaped(call.compute(op, x), call.result_type().shape)


def _arg_reduce(reduction: Literal["max", "min"], call: Call) -> Tensor:
    x, result = call.operand(0), call.result_type()
    axis = call.axis(call.integers(1, 1)[0], x.type.rank)
    indices = call.apply(ops.Cast(result.dtype), call.apply(ArgReduce(reduction, axis), x))
    return call.reshaped(indices, result.shape)


def _requantise(call: Call) -> Tensor:
    x, result = call.operand(0), call.result_type()
    is_cast = x.type.dtype is DType.FLOAT16 and result.dtype.is_float
    if not is_cast and not all(t.dtype.is_float or t.quantisation for t in (x.type, result)):
        raise GraphError(f"{call.label} has an integer tensor with no scale")
    return call.compute((ops.Cast if is_cast else ops.Requantise)(result.dtype), x)


def _lstm(call: Call) -> Tensor:
    options = call.options("UnidirectionalSequenceLSTMOptions")
    given = tuple(filter(call.has, range(len(call.operator.inputs))))
    expressible(given == _LSTM_OPERANDS and not options.diagonal_recurrent_tensors)
    expressible(ACTIVATIONS.get(options.fused_activation_function) == ops.Tanh())
    operands = call.operands()
    _require_one_kind(operands[0], operands[1])
    op = SequenceLstm(options.time_major, options.cell_clip)
    output, hidden, cell = call.apply_many(op, *operands)
    call.update(18, hidden)
    call.update(19, cell)
    return output


def _svdf(call: Call) -> Tensor:
    options = call.options("SVDFOptions")
    _require_one_kind(call.operand(0), call.operand(1))
    expressible(options.fused_activation_function in ACTIVATIONS and call.has(4))
    op = Svdf(options.rank, call.has(3), ACTIVATIONS[options.fused_activation_function])
    output, state = call.apply_many(op, *call.operands())
    call.update(4, state)
    return output


UNARY: dict[str, Op] = {
    "ABS": ops.Abs(),
    "CEIL": Ceil(),
    "COS": Cos(),
    "ELU": Elu(),
    "EXP": ops.Exp(),
    "FLOOR": Floor(),
    "HARD_SWISH": ops.HardSwish(),
    "LOG": ops.Log(),
    "LOGICAL_NOT": ops.Not(),
    "LOGISTIC": ops.Sigmoid(),
    "NEG": ops.Neg(),
    "RELU": ops.Relu(),
    "RELU6": ops.Clip(0.0, 6.0),
    "RELU_0_TO_1": ops.Clip(0.0, 1.0),
    "RELU_N1_TO_1": ops.Clip(-1.0, 1.0),
    "ROUND": Round(),
    "RSQRT": ops.Rsqrt(),
    "SIN": Sin(),
    "SQRT": ops.Sqrt(),
    "TANH": ops.Tanh(),
}

BINARY: dict[str, Op] = {
    "EQUAL": ops.Equal(),
    "FLOOR_MOD": Mod(),
    "GREATER": ops.Greater(),
    "GREATER_EQUAL": ops.GreaterOrEqual(),
    "LESS": ops.Less(),
    "LESS_EQUAL": ops.LessOrEqual(),
    "LOGICAL_AND": ops.And(),
    "LOGICAL_OR": ops.Or(),
    "MAXIMUM": ops.Max(),
    "MINIMUM": ops.Min(),
    "POW": ops.Pow(),
    "PRELU": ops.PRelu(),
}

ARITHMETIC: dict[str, tuple[type[ops.Binary], str]] = {
    "ADD": (ops.Add, "AddOptions"),
    "DIV": (ops.Div, "DivOptions"),
    "MUL": (ops.Mul, "MulOptions"),
    "SUB": (ops.Sub, "SubOptions"),
}
"""Those with a fused activation, and the kind of their options."""

REDUCTIONS: dict[str, Literal["sum", "mean", "max", "min", "prod"]] = {
    "MEAN": "mean",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_PROD": "prod",
    "SUM": "sum",
}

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
    "CAST": lambda call: _plain(ops.Cast(call.result_type().dtype), 1, call),
    "CONV_2D": _conv,
    "CUMSUM": _cumsum,
    "DEPTHWISE_CONV_2D": _depthwise,
    "DEQUANTIZE": _requantise,
    "FLOOR_DIV": _floor_div,
    "FULLY_CONNECTED": _fully_connected,
    "GELU": lambda call: _plain(ops.Gelu(call.options("GeluOptions").approximate), 1, call),
    "L2_NORMALIZATION": _l2_normalisation,
    "LEAKY_RELU": lambda c: _plain(ops.LeakyRelu(c.options("LeakyReluOptions").alpha), 1, c),
    "LOG_SOFTMAX": partial(_softmax, log=True),
    "MAX_POOL_2D": partial(_pool, "max"),
    "NOT_EQUAL": lambda call: call.apply(ops.Not(), _plain(ops.Equal(), 2, call)),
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
    "SVDF": _svdf,
    "TRANSPOSE_CONV": _transpose_conv,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}

"""Arithmetic, comparisons and activations."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.op import Op
from ir.ops import elementwise as e
from planner.frontends.onnx.builder import Builder, Value
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import converts

_SAME_NAME: list[Callable[[], Op]] = [
    *(e.Abs, e.Erf, e.Exp, e.HardSwish, e.Log, e.Neg, e.Not, e.Reciprocal, e.Relu, e.Sigmoid),
    *(e.Sqrt, e.Tanh, e.Add, e.Sub, e.Mul, e.Div, e.PRelu, e.And, e.Or, e.Xor, e.IsNaN, e.Where),
    *(e.Equal, e.Less, e.LessOrEqual, e.Greater, e.GreaterOrEqual),
    *(e.Sin, e.Cos, e.Tan, e.Asin, e.Acos, e.Atan, e.Sinh, e.Cosh, e.Asinh, e.Acosh, e.Atanh),
    *(e.Expm1, e.Log1p, e.Floor, e.Ceil, e.Round, e.Sign, e.Softplus, e.Softsign),
]
_DIRECT: dict[str, Op] = {op().kind: op() for op in _SAME_NAME} | {
    "BitwiseAnd": e.And(),
    "BitwiseOr": e.Or(),
    "BitwiseXor": e.Xor(),
    "BitwiseNot": e.Not(),
    "StringConcat": e.JoinText(),
}
_VARIADIC: dict[str, Op] = {"Sum": e.Add(), "Mean": e.Add(), "Max": e.Max(), "Min": e.Min()}


@converts(*_DIRECT)
def direct(node: Context, g: Builder) -> Tensor:
    return g.apply(_DIRECT[node.op_type], *node.operands())


@converts(*_VARIADIC)
def variadic(node: Context, g: Builder) -> Tensor:
    total = reduce(lambda a, b: g.apply(_VARIADIC[node.op_type], a, b), node.operands())
    return g.apply(e.Div(), total, len(node.values)) if node.op_type == "Mean" else total


@converts("Pow")
def power(node: Context, g: Builder) -> Tensor:
    base, exponent = node.operands()
    dtype = base.type.dtype
    common = DType.FLOAT64 if dtype.is_integer and exponent.type.dtype.is_float else dtype
    return g.cast(g.apply(e.Pow(), g.cast(base, common), g.cast(exponent, common)), dtype)


@converts("Cast", "CastLike")
def cast(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    dtype = node.operand(1).type.dtype if node.op_type == "CastLike" else node.dtype("to")
    if dtype is x.type.dtype:
        return x
    if dtype is DType.FLOAT8_E8M0:
        node.choice("round_mode", ("up",), "up")
    return g.apply(e.Cast(dtype, node.flag("saturate", True)), x)


@converts("Clip")
def clip(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    # A bound that is left out is the largest finite value, so an infinity is clipped too.
    dtype = x.type.dtype if node.opset >= 11 and x.type.dtype.is_float else DType.FLOAT32
    largest = float(np.nextafter(*np.array([math.inf, 0], dtype.numpy)))
    limits = [node.number("min", -largest), node.number("max", largest)]
    given = {index: each for index in (1, 2) if (each := node.optional(index))}
    if x.type.dtype.is_float and all(each.is_constant for each in given.values()):
        low, high = (float(node.scalar(i)) if i in given else limits[i - 1] for i in (1, 2))
        return g.apply(e.Clip(min(low, high), high), x)
    for index, limit in given.items():
        x = g.apply(e.Max() if index == 1 else e.Min(), x, g.reshape(limit, ()))
    return x


@converts("LeakyRelu")
def leaky_relu(node: Context, g: Builder) -> Tensor:
    return g.apply(e.LeakyRelu(node.number("alpha")), node.operand(0))


@converts("HardSigmoid")
def hard_sigmoid(node: Context, g: Builder) -> Tensor:
    return g.apply(e.HardSigmoid(node.number("alpha"), node.number("beta")), node.operand(0))


@converts("Gelu")
def gelu(node: Context, g: Builder) -> Tensor:
    is_tanh = node.choice("approximate", ("none", "tanh")) == "tanh"
    return g.apply(e.Gelu(is_tanh), node.operand(0))


@converts("Elu", "Selu")
def elu(node: Context, g: Builder) -> Tensor:
    gamma = node.number("gamma") if node.op_type == "Selu" else 1.0
    return g.apply(e.Elu(node.number("alpha"), gamma), node.operand(0))


@converts("Swish")
def swish(node: Context, g: Builder) -> Tensor | Sequence[Value | None]:
    return g.apply(e.Silu(), node.operand(0)) if node.number("alpha") == 1 else node.expand()


@converts("Mod")
def mod(node: Context, g: Builder) -> Tensor:
    return g.apply(e.TruncatedMod() if node.flag("fmod") else e.Mod(), *node.operands())


@converts("BitShift")
def bit_shift(node: Context, g: Builder) -> Tensor:
    is_left = node.choice("direction", ("LEFT", "RIGHT")) == "LEFT"
    return g.apply(e.ShiftLeft() if is_left else e.ShiftRight(), *node.operands())


@converts("BitCast")
def bit_cast(node: Context, g: Builder) -> Tensor:
    return g.apply(e.Bitcast(node.dtype("to")), node.operand(0))


@converts("IsInf")
def is_inf(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    x = g.cast(x, DType.FLOAT32) if x.type.dtype.bits == 8 else x
    positive, negative = node.flag("detect_positive"), node.flag("detect_negative")
    if not positive and not negative:
        return g.full(x.type.shape, False, DType.BOOL)
    x = g.apply(e.Abs(), x) if positive and negative else x
    return g.apply(e.Equal(), x, math.inf if positive else -math.inf)


@converts("Dropout")
def dropout(node: Context, g: Builder) -> Sequence[Tensor]:
    x = node.operand(0)
    if node.has(2) and node.scalar(2) and (not node.has(1) or node.scalar(1)):
        raise UnsupportedError("it is in training mode. Export the model for inference.")
    return x, g.full(x.type.shape, True, DType.BOOL if node.opset >= 10 else x.type.dtype)

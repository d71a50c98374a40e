"""The arithmetic of each element-wise operator.

An operator that has a formula here has a kernel, and if it is unary it can be a fused activation.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.op import Op
from ir.ops import elementwise as ops
from ir.ops.normalisation import ChannelAffine
from planner.targets.numpy.scratch import NumpyType, blocks
from planner.targets.numpy.strided import Formula

Maker = Callable[[Any, NumpyType], Formula]
"""Given the operator, and the dtype in which its operands arrive."""

BOOL, FLOAT32, FLOAT64 = np.dtype(bool), np.dtype(np.float32), np.dtype(np.float64)

_MAKERS: dict[type[Op], tuple[Maker, str]] = {}


def formula(op: type[Op], kinds: str = "f") -> Callable[[Maker], Maker]:
    """Register a maker for these kinds of numpy dtype.

    Narrow floats arrive as float32. So that "f" is enough, other numbers arrive as float64.
    """

    def register(maker: Maker) -> Maker:
        _MAKERS[op] = maker, kinds
        return maker

    return register


def working_type(dtype: DType) -> NumpyType:
    """The dtype to compute in: numpy is slow or imprecise with floats narrower than float32."""
    if dtype.is_packed:
        raise UnsupportedError(f"no kernel computes with {dtype}. Cast it to a wider type first")
    return FLOAT32 if dtype.is_float and dtype.bits < 32 else dtype.numpy


@lru_cache(maxsize=1024)
def formula_for(op: Op, dtype: DType, count: int = 1) -> Formula:
    """The operator's formula, with its activation, for `count` operands of this dtype."""
    maker, kinds = next((_MAKERS[c] for c in type(op).__mro__ if c in _MAKERS), (None, ""))
    working = working_type(dtype)
    if working.kind in "iub" and working.kind not in kinds:
        working = FLOAT64
    if maker is None or working.kind not in kinds:
        raise UnsupportedError(f"no kernel computes {op.kind} of {dtype}")
    result = maker(op, working)
    if isinstance(op, ops.Binary) and op.activation:
        result = _chained(result, formula_for(op.activation, DType.of(working)), count)
    if working == dtype.numpy:
        return result
    return _widened(result, working, count, isinstance(op, ops.Predicate | ops.Comparison))


def _chained(first: Formula, then: Formula, count: int) -> Formula:
    split = count + len(first.spare)

    def apply(*arrays: Array, out: Array) -> None:
        first.apply(*arrays[:split], out=out)
        then.apply(out, *arrays[split:], out=out)

    return Formula(apply, first.spare + then.spare)


def _widened(inner: Formula, wide: NumpyType, count: int, is_test: bool) -> Formula:
    def apply(*arrays: Array, out: Array) -> None:
        for index in range(count):
            arrays[count + index][...] = arrays[index]
        inner.apply(*arrays[count:], out=out if is_test else arrays[count])
        if not is_test:
            out[...] = arrays[count]

    return Formula(apply, (wide,) * count + inner.spare)


def ufunc_formula(op: type[Op], ufunc: Callable[..., object], kinds: str = "f") -> None:
    """Register an operator that is one call of a ufunc."""
    formula(op, kinds)(lambda _op, _dtype: Formula(ufunc))


for _op, _ufunc, _kinds in (
    (ops.Abs, np.absolute, "fiu"),
    (ops.Exp, np.exp, "fc"),
    (ops.Log, np.log, "fc"),
    (ops.Sqrt, np.sqrt, "fc"),
    (ops.Tanh, np.tanh, "fc"),
    (ops.Reciprocal, np.reciprocal, "fc"),
    (ops.Not, np.invert, "iub"),
    (ops.Add, np.add, "fiubc"),
    (ops.Sub, np.subtract, "fiuc"),
    (ops.Mul, np.multiply, "fiubc"),
    (ops.Max, np.maximum, "fiub"),
    (ops.Min, np.minimum, "fiub"),
    (ops.And, np.bitwise_and, "iub"),
    (ops.Or, np.bitwise_or, "iub"),
    (ops.Xor, np.bitwise_xor, "iub"),
    (ops.Equal, np.equal, "fiubcO"),
    (ops.Less, np.less, "fiub"),
    (ops.LessOrEqual, np.less_equal, "fiub"),
    (ops.Greater, np.greater, "fiub"),
    (ops.GreaterOrEqual, np.greater_equal, "fiub"),
    (ops.Sin, np.sin, "f"),
    (ops.Cos, np.cos, "f"),
    (ops.Tan, np.tan, "f"),
    (ops.Asin, np.arcsin, "f"),
    (ops.Acos, np.arccos, "f"),
    (ops.Atan, np.arctan, "f"),
    (ops.Sinh, np.sinh, "f"),
    (ops.Cosh, np.cosh, "f"),
    (ops.Asinh, np.arcsinh, "f"),
    (ops.Acosh, np.arccosh, "f"),
    (ops.Atanh, np.arctanh, "f"),
    (ops.Expm1, np.expm1, "f"),
    (ops.Log1p, np.log1p, "f"),
    (ops.Floor, np.floor, "fiu"),
    (ops.Ceil, np.ceil, "fiu"),
    (ops.Round, np.rint, "f"),
    (ops.Sign, np.sign, "fiu"),
    (ops.FloorDiv, np.floor_divide, "iu"),
    (ops.Mod, np.mod, "fiu"),
    (ops.TruncatedMod, np.fmod, "fiu"),
    (ops.ShiftLeft, np.left_shift, "iu"),
    (ops.ShiftRight, np.right_shift, "iu"),
    (ops.JoinText, np.add, "O"),
):
    ufunc_formula(_op, _ufunc, _kinds)


# numpy 2.4 gives wrong values when `negative`, `isnan`, `isinf`, `isfinite` or `signbit` writes to
# a strided array, so no formula lets them write `out`.


@formula(ops.Neg, "fiuc")
def _negate(op: ops.Neg, dtype: NumpyType) -> Formula:
    return Formula(partial(np.multiply, np.array(-1).astype(dtype)))


@formula(ops.IsNaN, "fiubc")
def _is_nan(op: ops.IsNaN, dtype: NumpyType) -> Formula:
    return Formula(lambda x, out: np.not_equal(x, x, out))


def value_range(dtype: NumpyType) -> tuple[Any, Any]:
    """The lowest and the highest value."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == BOOL else (-math.inf, math.inf)


@formula(ops.Clip, "fiu")
def _clip(op: ops.Clip, dtype: NumpyType) -> Formula:
    least, most = value_range(dtype)
    with np.errstate(over="ignore"):
        low, high = (np.array(min(max(v, least), most), dtype) for v in (op.low, op.high))

    def apply(x: Array, out: Array) -> None:
        x.clip(low, high, out)

    return Formula(apply)


@formula(ops.Relu, "fiu")
def _relu(op: ops.Relu, dtype: NumpyType) -> Formula:
    return _clip(ops.Clip(0), dtype)


@formula(ops.LeakyRelu)
def _leaky_relu(op: ops.LeakyRelu, dtype: NumpyType) -> Formula:
    def apply(x: Array, below: Array, out: Array) -> None:
        np.minimum(x, 0, out=below)
        below *= op.alpha
        np.maximum(x, 0, out=out)
        out += below

    return Formula(apply, (dtype,))


@formula(ops.PRelu, "fiu")
def _prelu(op: ops.PRelu, dtype: NumpyType) -> Formula:
    def apply(x: Array, slope: Array, scaled: Array, is_negative: Array, out: Array) -> None:
        np.multiply(x, slope, scaled)
        np.less(x, 0, is_negative)
        out[...] = x
        np.copyto(out, scaled, where=is_negative)

    return Formula(apply, (dtype, BOOL))


@formula(ops.HardSigmoid)
def _hard_sigmoid(op: ops.HardSigmoid, dtype: NumpyType) -> Formula:
    def apply(x: Array, out: Array) -> None:
        np.multiply(x, op.alpha, out)
        out += op.beta
        out.clip(0, 1, out)

    return Formula(apply)


@formula(ops.HardSwish)
def _hard_swish(op: ops.HardSwish, dtype: NumpyType) -> Formula:
    return _gated(_hard_sigmoid(ops.HardSigmoid(1 / 6, 0.5), dtype), dtype)


@formula(ops.Silu)
def _silu(op: ops.Silu, dtype: NumpyType) -> Formula:
    return _gated(Formula(_logistic), dtype)


def _gated(gate: Formula, dtype: NumpyType) -> Formula:
    def apply(x: Array, factor: Array, *spare: Array, out: Array) -> None:
        gate.apply(x, *spare, out=factor)
        np.multiply(x, factor, out)

    return replace(gate, apply=apply, spare=(dtype, *gate.spare))


def _logistic(x: Array, out: Array) -> None:
    np.multiply(x, -1, out)
    np.exp(out, out)
    out += 1
    np.divide(1, out, out)


def _rsqrt(x: Array, out: Array) -> None:
    np.sqrt(x, out)
    np.divide(1, out, out)


def _affine(x: Array, scale: Array, bias: Array, out: Array) -> None:
    np.multiply(x, scale, out)
    out += bias


ufunc_formula(ChannelAffine, _affine, "fiu")
ufunc_formula(ops.Sigmoid, _logistic)
ufunc_formula(ops.Rsqrt, _rsqrt)


@formula(ops.ReplaceNaN)
def _replace_nan(op: ops.ReplaceNaN, dtype: NumpyType) -> Formula:
    def apply(x: Array, is_nan: Array, out: Array) -> None:
        np.isnan(x, is_nan)
        out[...] = x
        np.copyto(out, op.value, where=is_nan)

    return Formula(apply, (BOOL,))


# The log-odds of the normal distribution, as an odd polynomial from the first power up. It is a
# weighted minimax fit, with which the distribution is within 1e-7 everywhere.
_LOG_ODDS = (
    1.595769883e00,
    7.266616914e-02,
    -6.518994678e-05,
    -1.106123894e-04,
    7.929489235e-06,
    -2.645267136e-07,
    3.512342511e-09,
)
_TANH_LOG_ODDS = (math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi))


def _odd_polynomial(terms: tuple[Array, ...], x: Array, square: Array, out: Array) -> None:
    np.square(x, square)
    np.multiply(square, terms[-1], out)
    for term in terms[-2:0:-1]:
        out += term
        out *= square
    out += terms[0]
    out *= x


def _exact_erf(x: Array, out: Array) -> None:
    for block in blocks(x.shape, 512):
        part = x[block]
        out[block] = np.fromiter(map(math.erf, part.flat), float, part.size).reshape(part.shape)


@formula(ops.Erf)
def _erf(op: ops.Erf, dtype: NumpyType) -> Formula:
    if dtype == FLOAT64:
        return Formula(_exact_erf)
    terms = tuple(np.array(c * 2 ** (power - 0.5), dtype) for power, c in enumerate(_LOG_ODDS))

    def apply(x: Array, square: Array, angle: Array, out: Array) -> None:
        _odd_polynomial(terms, x, square, angle)
        np.tanh(angle, out)

    return Formula(apply, (dtype, dtype))


@formula(ops.Gelu)
def _gelu(op: ops.Gelu, dtype: NumpyType) -> Formula:
    if dtype == FLOAT64 and not op.approximate:
        return _gated(Formula(_exact_distribution), dtype)
    terms = tuple(np.array(-c, dtype) for c in (_TANH_LOG_ODDS if op.approximate else _LOG_ODDS))

    def apply(x: Array, square: Array, odds: Array, out: Array) -> None:
        _odd_polynomial(terms, x, square, odds)
        np.exp(odds, odds)
        odds += 1
        np.divide(x, odds, out)

    return Formula(apply, (dtype, dtype))


def _exact_distribution(x: Array, out: Array) -> None:
    np.multiply(x, math.sqrt(0.5), out)
    _exact_erf(out, out)
    out += 1
    out *= 0.5


@formula(ops.Div, "fiuc")
def _divide(op: ops.Div, dtype: NumpyType) -> Formula:
    if dtype.kind != "i":
        return Formula(np.floor_divide if dtype.kind == "u" else np.divide)

    def toward_zero(a: Array, b: Array, exact: Array, out: Array) -> None:
        np.fmod(a, b, exact)
        np.subtract(a, exact, exact)
        np.floor_divide(exact, b, out)

    return Formula(toward_zero, (dtype,))


@formula(ops.Pow, "fiuc")
def _power(op: ops.Pow, dtype: NumpyType) -> Formula:
    return Formula(_signed_power, (dtype, BOOL, BOOL)) if dtype.kind == "i" else Formula(np.power)


def _signed_power(a: Array, b: Array, size: Array, whole: Array, unit: Array, out: Array) -> None:
    """numpy refuses negative powers of integers. They round to 0, but for those of 1 and -1."""
    np.equal(np.absolute(a, size), 1, unit)
    np.greater_equal(b, 0, whole)
    np.bitwise_and(b, 1, size)
    np.copyto(size, b, where=whole)
    np.power(a, size, out)
    whole |= unit
    out *= whole


@formula(ops.Softplus)
def _softplus(op: ops.Softplus, dtype: NumpyType) -> Formula:
    def apply(x: Array, tail: Array, out: Array) -> None:
        # Written so that exp never overflows.
        np.negative(np.absolute(x, tail), tail)
        np.log1p(np.exp(tail, tail), tail)
        np.maximum(x, 0, out=out)
        out += tail

    return Formula(apply, (dtype,))


@formula(ops.Softsign)
def _softsign(op: ops.Softsign, dtype: NumpyType) -> Formula:
    def apply(x: Array, divisor: Array, out: Array) -> None:
        np.absolute(x, divisor)
        divisor += 1
        np.divide(x, divisor, out)

    return Formula(apply, (dtype,))


@formula(ops.Elu)
def _elu(op: ops.Elu, dtype: NumpyType) -> Formula:
    def apply(x: Array, below: Array, out: Array) -> None:
        np.expm1(np.minimum(x, 0, out=below), below)
        below *= op.alpha
        np.maximum(x, 0, out=out)
        out += below
        out *= op.gamma

    return Formula(apply, (dtype,))


@formula(ops.SquaredDifference, "fi")
def _squared_difference(op: ops.SquaredDifference, dtype: NumpyType) -> Formula:
    def apply(a: Array, b: Array, out: Array) -> None:
        np.subtract(a, b, out)
        out *= out

    return Formula(apply)

"""Operators that compute each element of the result from the same element of each operand."""

import math
from dataclasses import dataclass

from ir.cuts import Cut, broadcast_reach
from ir.dtypes import DType
from ir.op import (
    Op,
    Permuted,
    Types,
    broadcast_shapes,
    require,
    require_count,
    require_same_dtype,
)
from ir.ops.rounding import Rounded
from ir.types import TensorType


@dataclass(frozen=True)
class Elementwise(Op, abstract=True):
    """Its operands broadcast against each other, as in numpy."""

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        reads = tuple(broadcast_reach(each.shape, result.rank, axis) for each in operands)
        return Cut(result.static_shape[axis], reads)

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return Permuted(self, tuple(each.rank > 0 for each in operands))


@dataclass(frozen=True)
class Unary(Elementwise, abstract=True):
    """One operand, and a result of its type. Any of these can be a fused activation."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        return operands


@dataclass(frozen=True)
class Binary(Elementwise, Rounded, abstract=True):
    """Two operands of one dtype, and a result of that dtype.

    With `float32` arithmetic, one may be a float32 beside a quantised one, as the result then is.
    """

    activation: Unary | None = None

    def infer(self, operands: Types) -> Types:
        require_count(operands, 2)
        typed = operands
        if self.arithmetic == "float32" and any(each.quantisation for each in operands):
            typed = tuple(t for t in operands if t.quantisation or t.dtype is not DType.FLOAT32)
        require_same_dtype(typed)
        return (typed[0].with_shape(broadcast_shapes(operands[0].shape, operands[1].shape)),)


@dataclass(frozen=True)
class Predicate(Elementwise, abstract=True):
    """One operand, and a bool result."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        return (operands[0].with_dtype(DType.BOOL),)


@dataclass(frozen=True)
class Comparison(Elementwise, abstract=True):
    """Two operands of one dtype, and a bool result."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 2)
        require_same_dtype(operands)
        return (TensorType(DType.BOOL, broadcast_shapes(operands[0].shape, operands[1].shape)),)


@dataclass(frozen=True)
class Cast(Elementwise):
    dtype: DType
    saturate: bool = True
    """For the 8-bit floats: values out of range become the largest finite one."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        return (operands[0].with_dtype(self.dtype),)


@dataclass(frozen=True)
class Requantise(Elementwise, Rounded):
    """The same real values, stored as the result's dtype and quantisation say.

    Either side may be a plain float, so this also quantises and dequantises.
    """

    dtype: DType

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        return (operands[0].with_dtype(self.dtype),)


@dataclass(frozen=True)
class Where(Elementwise):
    """Operands: the condition, the values where it is true, and those where it is false."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        require(operands[0].dtype is DType.BOOL, "its condition must be bool")
        require_same_dtype(operands[1:])
        return (operands[1].with_shape(broadcast_shapes(*(each.shape for each in operands))),)


@dataclass(frozen=True)
class Clip(Unary):
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class LeakyRelu(Unary):
    alpha: float = 0.01


@dataclass(frozen=True)
class HardSigmoid(Unary):
    """`clip(alpha * x + beta, 0, 1)`."""

    alpha: float = 0.2
    beta: float = 0.5


@dataclass(frozen=True)
class Gelu(Unary):
    approximate: bool = False
    """Use the tanh formula."""


@dataclass(frozen=True)
class ReplaceNaN(Unary):
    value: float = 0.0


@dataclass(frozen=True)
class Lookup(Unary):
    """Any function of quantised int8, as its stored results for the values from -128 to 127."""

    table: tuple[int, ...]

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        require(operands[0].dtype is DType.INT8, "it works on int8")
        is_whole = len(self.table) == 256 and all(-128 <= each < 128 for each in self.table)
        require(is_whole, "its table needs 256 int8 values")
        return operands


class Abs(Unary):
    """|x|."""


class Erf(Unary):
    """The Gauss error function."""


class Exp(Unary):
    """e to the power x."""


class HardSwish(Unary):
    """`x * clip(x / 6 + 0.5, 0, 1)`."""


class Log(Unary):
    """The natural logarithm."""


class Neg(Unary):
    """-x."""


class Not(Unary):
    """Logical for bool, bitwise for integers."""


class Reciprocal(Unary):
    """1 / x."""


class Relu(Unary):
    """`max(x, 0)`."""


class Rsqrt(Unary):
    """`1 / sqrt(x)`."""


class Sigmoid(Unary):
    """`1 / (1 + exp(-x))`."""


class Silu(Unary):
    """`x * sigmoid(x)`."""


class Sqrt(Unary):
    """The square root."""


class Tanh(Unary):
    """The hyperbolic tangent."""


class Add(Binary):
    """a + b."""


class Sub(Binary):
    """a - b."""


class Mul(Binary):
    """a * b."""


class Div(Binary):
    """a / b. Integers round toward zero."""


class Pow(Binary):
    """a to the power b."""


class Max(Binary):
    """The larger, or NaN if either is."""


class Min(Binary):
    """The smaller, or NaN if either is."""


class PRelu(Binary):
    """`a if a >= 0 else a * b`."""


class And(Binary):
    """Logical for bool, bitwise for integers."""


class Or(Binary):
    """Logical for bool, bitwise for integers."""


class Xor(Binary):
    """Logical for bool, bitwise for integers."""


class IsNaN(Predicate):
    """x != x."""


class Equal(Comparison):
    """a == b."""


class Less(Comparison):
    """a < b."""


class LessOrEqual(Comparison):
    """a <= b."""


class Greater(Comparison):
    """a > b."""


class GreaterOrEqual(Comparison):
    """a >= b."""


class Sin(Unary):
    """The sine."""


class Cos(Unary):
    """The cosine."""


class Tan(Unary):
    """The tangent."""


class Asin(Unary):
    """The inverse sine."""


class Acos(Unary):
    """The inverse cosine."""


class Atan(Unary):
    """The inverse tangent."""


class Sinh(Unary):
    """The hyperbolic sine."""


class Cosh(Unary):
    """The hyperbolic cosine."""


class Asinh(Unary):
    """The inverse hyperbolic sine."""


class Acosh(Unary):
    """The inverse hyperbolic cosine."""


class Atanh(Unary):
    """The inverse hyperbolic tangent."""


class Expm1(Unary):
    """`exp(x) - 1`, precise near 0."""


class Log1p(Unary):
    """`log(1 + x)`, precise near 0."""


class Floor(Unary):
    """Rounds down."""


class Ceil(Unary):
    """Rounds up."""


class Round(Unary):
    """Rounds to the nearest, and halves to even."""


class Sign(Unary):
    """-1, 0 or 1."""


class Softplus(Unary):
    """`log(1 + exp(x))`."""


class Softsign(Unary):
    """`x / (1 + |x|)`."""


@dataclass(frozen=True)
class Elu(Unary):
    """`gamma * (x if x > 0 else alpha * (exp(x) - 1))`."""

    alpha: float = 1.0
    gamma: float = 1.0


class SquaredDifference(Binary):
    """`(a - b) ** 2`. If quantised, the difference is not rounded to the result's scale."""


class FloorDiv(Binary):
    """a / b of integers, rounded down."""


class Mod(Binary):
    """The remainder that has the sign of b."""


class TruncatedMod(Binary):
    """The remainder that has the sign of a."""


class ShiftLeft(Binary):
    """`a << b`. A shift that is negative, or past the width, leaves 0."""


class ShiftRight(Binary):
    """`a >> b`. A shift that is negative, or past the width, leaves only the sign."""


class JoinText(Binary):
    """The string a, followed by the string b."""


@dataclass(frozen=True)
class Bitcast(Elementwise):
    """The same bits, read as another dtype of the same width."""

    dtype: DType

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        dtypes = (operands[0].dtype, self.dtype)
        require(
            dtypes[0].bits == dtypes[1].bits and not any(each.is_object for each in dtypes),
            "it needs two numeric dtypes of one width",
        )
        return (operands[0].with_dtype(self.dtype),)

"""Operators that compute each element of the result from the same element of each operand."""

import math
from dataclasses import dataclass

from ir.cuts import Cut, broadcast_reach
from ir.dtypes import DType
from ir.op import Op, Types, broadcast_shapes, require, require_count, require_same_dtype
from ir.types import TensorType


@dataclass(frozen=True)
class Elementwise(Op, abstract=True):
    """Its operands broadcast against each other, as in numpy."""

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        reads = tuple(broadcast_reach(each.shape, result.rank, axis) for each in operands)
        return Cut(result.static_shape[axis], reads)


@dataclass(frozen=True)
class Unary(Elementwise, abstract=True):
    """One operand, and a result of its type. Any of these can be a fused activation."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        return operands


@dataclass(frozen=True)
class Binary(Elementwise, abstract=True):
    """Two operands of one dtype, and a result of that dtype."""

    activation: Unary | None = None

    def infer(self, operands: Types) -> Types:
        require_count(operands, 2)
        require_same_dtype(operands)
        return (operands[0].with_shape(broadcast_shapes(operands[0].shape, operands[1].shape)),)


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
class Requantise(Elementwise):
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

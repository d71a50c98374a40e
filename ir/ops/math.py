"""The less common element-wise operators."""

from dataclasses import dataclass

from ir.dtypes import DType
from ir.op import Types, require, require_count
from ir.ops.elementwise import Binary, Elementwise, Unary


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

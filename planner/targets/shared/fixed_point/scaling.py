"""Multiplying integers by a real number, and the checks that every quantised operator needs."""

import math
from dataclasses import dataclass

import numpy as np

from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.ops.elementwise import Clip, Relu, Unary

INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1
SIGNED = (DType.INT8, DType.INT16)

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_FLOAT32_MIN = float(np.finfo(np.float32).smallest_subnormal)


def supported(condition: bool, problem: str) -> None:
    if not condition:
        raise UnsupportedError(problem)


def single(value: float) -> float:
    """Rounded to float32. After one operation on float32 values, that is float32 arithmetic."""
    if abs(value) > _FLOAT32_MAX:
        return math.copysign(math.inf, value)
    return float(np.float32(value))


def round_away(value: float) -> int:
    """The nearest integer, with halves going away from zero."""
    whole = math.trunc(value)
    return whole + math.trunc(2 * (value - whole))


def wrap32(value: int) -> int:
    return (value - INT32_MIN) % (1 << 32) + INT32_MIN


def clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)


def high_product(a: int, b: int, bits: int = 31) -> int:
    """The product of two numbers with `bits` fractional bits. Halves round up."""
    return min((a * b + (1 << (bits - 1))) >> bits, (1 << bits) - 1)


def rounding_shift(value: int, bits: int) -> int:
    """`value / 2**bits`. Halves round away from zero."""
    return (value + (1 << (bits - 1)) - (value < 0)) >> bits if bits else value


@dataclass(frozen=True, slots=True)
class Multiplier:
    """The real number `value * 2**(shift - 31)`, where `shift` is from -31 to 30."""

    value: int
    shift: int

    @staticmethod
    def of(real: float) -> "Multiplier":
        supported(
            0 <= real < (1 << 30) - 1,
            f"its scales call for a factor of {real:g}, which 32-bit fixed point can't apply; "
            "check the model's quantisation",
        )
        fraction, shift = math.frexp(real)
        value = round_away(fraction * (1 << 31))
        if value == 1 << 31:
            value, shift = value // 2, shift + 1
        return Multiplier(value, shift) if shift >= -31 else Multiplier(0, 0)

    @staticmethod
    def of_float32(real: float) -> "Multiplier":
        """Holds a float32 exactly, however small: `shift` may be as low as -125."""
        fraction, shift = math.frexp(single(real))
        supported(0 <= real < 1 << 30, f"its scales call for a factor of {real:g}; check them")
        return Multiplier(int(fraction * (1 << 31)), shift) if shift >= -125 else Multiplier(0, 0)

    @property
    def real(self) -> float:
        return math.ldexp(self.value, self.shift - 31)

    def apply(self, x: int) -> int:
        """The product for a 32-bit `x`, which is rounded twice."""
        product = high_product(wrap32(x << max(self.shift, 0)), self.value)
        return rounding_shift(product, max(-self.shift, 0))

    @property
    def short_value(self) -> int:
        """`value` with 15 fractional bits."""
        return min((self.value + (1 << 15)) >> 16, (1 << 15) - 1)


@dataclass(frozen=True, slots=True)
class Rescale:
    """From a sum to a stored value: `clamp(multiplier(sum) + zero_point, low, high)`."""

    multipliers: tuple[Multiplier, ...]
    """One in all, or one for each channel."""
    zero_point: int
    low: int
    high: int
    wide: bool = False
    """The sum has 64 bits, and is rounded once, halves up: `sum * short_value / 2**(15 - shift)`.
    Otherwise it wraps at 32 bits, and goes through `Multiplier.apply`."""
    in_floats: bool = False
    """Instead, the sum, of either width, is made a float32 and multiplied by `Multiplier.real` in
    float32. Halves then round to even."""


@dataclass(frozen=True, slots=True)
class Affine:
    """A tensor that has one valid scale and zero point, and the range of its dtype."""

    scale: float
    zero_point: int
    low: int
    high: int

    def stored(self, real: float) -> int:
        """The nearest stored value, saturated."""
        steps = min(max(single(single(real) / self.scale), -(2.0**40)), 2.0**40)
        return clamp(self.zero_point + round_away(steps), self.low, self.high)

    def activation_range(self, activation: Unary | None) -> tuple[int, int]:
        if activation is None:
            return self.low, self.high
        if isinstance(activation, Relu):
            return self.zero_point, self.high
        if isinstance(activation, Clip) and activation.low <= activation.high:
            return self.stored(activation.low), self.stored(activation.high)
        raise UnsupportedError(f"{activation.kind} can't be fused into a quantised operator")

    def rescale(self, real: float, activation: Unary | None = None, wide: bool = False) -> Rescale:
        """Multiplies by `real`, into this tensor."""
        low, high = self.activation_range(activation)
        return Rescale((Multiplier.of(real),), self.zero_point, low, high, wide)


def affine(tensor: Tensor, dtypes: tuple[DType, ...] = SIGNED) -> Affine:
    """The quantisation of a tensor, which must have one of these dtypes and a single scale."""
    scales = scales_of(tensor, dtypes)
    supported(len(scales) == 1, f"{tensor.name} must have one scale, not one for each channel")
    assert tensor.type.quantisation
    zero_point = tensor.type.quantisation.zero_point
    limits = np.iinfo(tensor.type.dtype.numpy)
    supported(
        limits.min <= zero_point <= limits.max,
        f"the zero point of {tensor.name}, {zero_point}, is outside its dtype's range",
    )
    return Affine(single(scales[0]), zero_point, limits.min, limits.max)


def scales_of(tensor: Tensor, dtypes: tuple[DType, ...]) -> tuple[float, ...]:
    quantisation = tensor.type.quantisation
    if quantisation is None or tensor.type.dtype not in dtypes:
        raise UnsupportedError(
            f"{tensor.name} is {'quantised' if quantisation else 'plain'} {tensor.type.dtype}, but "
            f"the integer kernel needs quantised {' or '.join(map(str, dtypes))}"
        )
    scales = quantisation.scales
    supported(
        math.isfinite(sum(scales)) and min(scales) >= 0 and max(scales) <= _FLOAT32_MAX,
        f"{tensor.name} has a scale that is negative or not finite",
    )
    # Converters give a pruned channel a scale of zero, which is harmless in a numerator.
    supported(len(scales) > 1 or scales[0] >= _FLOAT32_MIN, f"{tensor.name} has a scale of zero")
    return scales


def require_symmetric(*tensors: Tensor) -> None:
    for tensor in tensors:
        quantisation = tensor.type.quantisation
        supported(
            quantisation is None or not any(quantisation.zero_points),
            f"the integer kernel needs {tensor.name} to have a zero point of 0",
        )


def power_of_two(scale: float) -> tuple[int, bool]:
    """The nearest exponent of two, and whether the scale counts as that power."""
    exponent = math.log2(scale)
    return round_away(exponent), abs(exponent - round_away(exponent)) < 1e-3

"""Transcendental functions in fixed point, and the tables that stand in for them at 16 bits.

The 32-bit ones follow gemmlowp's method, since its rounding shows in results. "Qn" is a 32-bit
number with n integer bits.
"""

import math
from collections.abc import Callable
from functools import cache

from planner.targets.shared.fixed_point.scaling import (
    INT32_MAX,
    INT32_MIN,
    Multiplier,
    clamp,
    high_product,
    round_away,
    rounding_shift,
    single,
)

_ONE_Q2 = 1 << 29

# The points of TensorFlow Lite's sigmoid table that are one above the rounded function.
_RAISED_POINTS = frozenset((
    4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39, 40,
    41, 43, 44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255,
))  # fmt: skip


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round_away(real * (1 << (31 - integer_bits)))


def _saturating_shift(value: int, bits: int) -> int:
    return clamp(value << bits, INT32_MIN, INT32_MAX)


def exp_of_negative(x: int, integer_bits: int) -> int:
    """e to the power `x <= 0`, in Q0. `x` has at most five integer bits."""
    if x == 0:
        return INT32_MAX
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    fraction = x % quarter - quarter
    result = _exp_of_last_quarter(fraction << integer_bits)
    for power in range(-2, integer_bits):
        if (fraction - x) >> (fraction_bits + power) & 1:
            result = high_product(result, _fixed(math.exp(-(2.0**power))))
    return result


def _exp_of_last_quarter(x: int) -> int:
    """For `-1/4 <= x < 0`: Taylor's series around -1/8, to the fourth power."""
    offset = x + _fixed(1 / 8)
    square = high_product(offset, offset)
    cube, fourth = high_product(square, offset), high_product(square, square)
    thirds = high_product(rounding_shift(fourth, 2) + cube, _fixed(1 / 3))
    centre = _fixed(math.exp(-1 / 8))
    return centre + high_product(centre, offset + rounding_shift(thirds + square, 1))


def _two_over_one_plus(x: int) -> int:
    """`2 / (1 + x)` in Q2, for `0 <= x < 1` in Q0: three steps of Newton's method."""
    half = (x + INT32_MAX + 1) >> 1
    estimate = _fixed(48 / 17, 2) + high_product(half, _fixed(-32 / 17, 2))
    for _ in range(3):
        error = _ONE_Q2 - high_product(half, estimate)
        estimate += _saturating_shift(high_product(estimate, error), 2)
    return estimate


def one_over_one_plus(x: int) -> int:
    """`1 / (1 + x)` for `0 <= x < 1`, both in Q0."""
    return _saturating_shift(_two_over_one_plus(x), 1)


def inverse_root(x: int) -> Multiplier:
    """`1 / sqrt(x)` for a whole number below 2**29: five steps of Newton's method, in Q3."""
    if x <= 1:
        return Multiplier(INT32_MAX, 0)
    pairs = (31 - x.bit_length()) // 2 - 1
    half, estimate = rounding_shift(x << 2 * pairs >> 1, 1), _fixed(1, 3)
    for _ in range(5):
        cube = _saturating_shift(high_product(high_product(estimate, estimate), estimate), 6)
        step = high_product(_fixed(3 / 2, 3), estimate) - high_product(half, cube)
        estimate = _saturating_shift(step, 3)
    value = high_product(estimate, _fixed(math.sqrt(1 / 2)))
    return Multiplier(value << max(pairs - 11, 0), min(pairs - 11, 0))


def logistic(x: int) -> int:
    """From Q4 to Q0."""
    if x == 0:
        return _fixed(1 / 2)
    upper = one_over_one_plus(exp_of_negative(-abs(x), 4))
    return upper if x > 0 else INT32_MAX - upper


def tanh(x: int) -> int:
    """From Q4 to Q0."""
    if x == 0:
        return 0
    # Reading a Q4 number as Q5 doubles it.
    upper = _saturating_shift(_two_over_one_plus(exp_of_negative(-abs(x), 5)) - _ONE_Q2, 2)
    return upper if x > 0 else -upper


@cache
def sigmoid_table() -> tuple[int, ...]:
    """`65536 * sigmoid(i / 24)` at 256 points, which the 16-bit sigmoid and tanh interpolate."""
    return tuple(
        round_away(65536 / (1 + math.exp(-i / 24))) + (i in _RAISED_POINTS) for i in range(256)
    )


@cache
def exp_table() -> tuple[int, ...]:
    """`32768 * exp(x)` at 513 points from -10 to 0, for the 16-bit softmax."""
    return _interpolation_table(math.exp, 10.0, 32767)


@cache
def reciprocal_table() -> tuple[int, ...]:
    """`32768 / (1 + x)` at 513 points from 0 to 1, for the 16-bit softmax."""
    return _interpolation_table(lambda x: 1 / single(1 + x), 1.0, -32768)


def _interpolation_table(
    function: Callable[[float], float], span: float, zero_point: int
) -> tuple[int, ...]:
    """Each point is moved to share the error of interpolation with the middle of its segment."""
    scale, result_scale = single(span / 65535), single(2 / 65535)
    first, last = single(scale * (-32768 - zero_point)), single(scale * (32767 - zero_point))
    step = single(last - first) / 512
    gain = single(65536 / single(single(result_scale * 32767) + result_scale * 32768))

    def sample(x: float) -> float:
        return single(single(function(x)) * gain)

    points = []
    for index in range(512):
        start, stop = (single(first + single(i * step)) for i in (index, index + 1))
        value = round_away(sample(start))
        interpolated = round_away(single(sample(stop) + value) / 2)
        error = interpolated - round_away(sample(single(start + step / 2)))
        points.append(value - round_away(error / 2))
    points.append(round_away(sample(last)))
    return tuple(clamp(point, -32768, 32767) for point in points)


def interpolate(table: tuple[int, ...], x: int) -> int:
    """The value of a 513-point table at an int16."""
    index, offset = divmod(x + 32768, 128)
    return table[index] + (((table[index + 1] - table[index]) * offset + 64) >> 7)

"""Element-wise operators with one operand. At 8 bits, each is a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Node, Tensor
from ir.ops.elementwise import (
    Abs,
    Clip,
    Elu,
    HardSwish,
    LeakyRelu,
    Lookup,
    Relu,
    Rsqrt,
    Sigmoid,
    Tanh,
)
from planner.targets.shared.fixed_point import functions
from planner.targets.shared.fixed_point.scaling import (
    Affine,
    Multiplier,
    Rescale,
    affine,
    clamp,
    high_product,
    power_of_two,
    require_symmetric,
    round_away,
    rounding_shift,
    single,
    supported,
)

STORED = (DType.INT8, DType.UINT8, DType.INT16, DType.UINT16, DType.INT32)
"""The dtypes that can be requantised."""

RAMPS = (Abs, Clip, LeakyRelu, Relu)

_ROOT_BITS = 20


@dataclass(frozen=True, slots=True)
class Requantisation:
    """`rescale(x - zero_point)`."""

    zero_point: int
    rescale: Rescale


@dataclass(frozen=True, slots=True)
class Ramp:
    """Two straight lines that meet at the real number zero.

    With `v = x - input_zero_point`, it is `positive(v)` if `v >= 0`, otherwise
    `sign * negative(v)`. The result is that plus `zero_point`, clamped.
    """

    input_zero_point: int
    positive: Multiplier
    negative: Multiplier
    sign: int
    zero_point: int
    low: int
    high: int
    mirrored: bool = False
    """Take the magnitude of `v` first."""

    def __call__(self, x: int) -> int:
        v = abs(x - self.input_zero_point) if self.mirrored else x - self.input_zero_point
        scaled = self.positive.apply(v) if v >= 0 else self.sign * self.negative.apply(v)
        return clamp(scaled + self.zero_point, self.low, self.high)


@dataclass(frozen=True, slots=True)
class SigmoidInput:
    """Where an int16 falls in `functions.sigmoid_table`: `x * multiplier / 2**shift`, halves up.

    That has 9 fractional bits for a sigmoid, and 8 for a tanh.
    """

    multiplier: int
    shift: int


def requantisation(source: Tensor, result: Tensor) -> Requantisation:
    before, after = affine(source, STORED), affine(result, STORED)
    return Requantisation(before.zero_point, after.rescale(before.scale / after.scale))


def ramp(node: Node) -> Ramp:
    """For one of `RAMPS`."""
    op = node.op
    source, result = affine(node.operands[0]), affine(node.results[0])
    positive = negative = Multiplier.of(source.scale / result.scale)
    low, high = result.activation_range(op if isinstance(op, Relu | Clip) else None)
    sign = 1
    if isinstance(op, LeakyRelu):
        slope = source.scale * single(op.alpha) / result.scale
        negative, sign = Multiplier.of(abs(slope)), -1 if slope < 0 else 1
    mirrored = isinstance(op, Abs)
    return Ramp(source.zero_point, positive, negative, sign, result.zero_point, low, high, mirrored)


def sigmoid_input(node: Node) -> SigmoidInput:
    """For an int16 `Sigmoid` or `Tanh`."""
    source, result = affine(node.operands[0]), affine(node.results[0])
    require_symmetric(*node.operands, *node.results)
    supported(power_of_two(result.scale) == (-15, True), "its result's scale must be 1/32768")
    exponent, is_exact = power_of_two(source.scale)
    if is_exact and (exponent == -12 or (exponent == -11 and isinstance(node.op, Tanh))):
        return SigmoidInput(3 << (exponent + 12), 0)
    multiplier, shift = source.scale * 4096 * 3, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    supported(
        multiplier < 65536 and shift <= 30,
        f"its operand's scale, {source.scale:g}, is out of range for 16 bits",
    )
    return SigmoidInput(int(multiplier), shift)


def unary_function(node: Node) -> Callable[[int], int]:
    """An int8 operator, from stored value to stored value. Making it is cheap."""
    source, result = (affine(each, (DType.INT8,)) for each in (*node.operands, *node.results))
    if isinstance(node.op, Lookup):
        return dict(enumerate(node.op.table, -128)).__getitem__
    if isinstance(node.op, RAMPS):
        return ramp(node)
    if isinstance(node.op, HardSwish):
        return _hard_swish(source, result)
    if isinstance(node.op, Rsqrt):
        return _inverse_root(source, result)
    if node.op == Elu():
        return partial(_elu, source, result)
    if isinstance(node.op, Sigmoid | Tanh):
        is_tanh = isinstance(node.op, Tanh)
        supported(is_tanh or result.zero_point == -128, "its result's zero point must be -128")
        supported(source.scale < 8, f"its operand's scale, {source.scale:g}, must be below 8")
        return partial(_squash, source, is_tanh)
    raise UnsupportedError("no kernel for quantised operands; dequantise them first")


def unary_table(node: Node) -> tuple[int, ...]:
    """An int8 operator's results for the stored values from -128 to 127."""
    return tuple(map(unary_function(node), range(-128, 128)))


def _squash(source: Affine, is_tanh: bool, x: int) -> int:
    """The result has a fixed quantisation, whatever its type says."""
    fraction, shift = math.frexp(source.scale * (1 << 27))
    radius = math.floor(15 * 2.0 ** (27 - shift))
    v = x - source.zero_point
    if abs(v) >= radius:
        return -128 if v <= -radius else 127
    scaled = Multiplier(int(fraction * (1 << 31)), shift).apply(v)
    if is_tanh:
        return clamp(rounding_shift(functions.tanh(scaled), 24), -128, 127)
    return clamp(rounding_shift(functions.logistic(scaled), 23) - 128, -128, 127)


def _elu(source: Affine, result: Affine, x: int) -> int:
    real = single(source.scale * (x - source.zero_point))
    real = single(single(math.exp(real)) - 1) if real < 0 else real
    steps = min(max(single(real * single(1 / result.scale)), -256.0), 256.0)
    return clamp(round_away(steps) + result.zero_point, -128, 127)


def _inverse_root(source: Affine, result: Affine) -> Callable[[int], int]:
    """Negative numbers, at which TensorFlow Lite Micro stops, give what zero does."""
    factor = Multiplier.of(1 / single(single(math.sqrt(source.scale)) * result.scale))
    to_result = Multiplier(factor.value, factor.shift - _ROOT_BITS)

    def inverse_root(x: int) -> int:
        if x <= source.zero_point:
            return 127
        root = functions.inverse_root(x - source.zero_point)
        fine = Multiplier(root.value, root.shift + _ROOT_BITS).apply(1)
        return clamp(to_result.apply(fine) + result.zero_point, -128, 127)

    return inverse_root


def _hard_swish(source: Affine, result: Affine) -> Callable[[int], int]:
    """In 16 bits: the operand at the result's scale, times a gate that rises from -3 to 3."""
    fine_scale = source.scale / 128
    to_result = Multiplier.of(fine_scale / result.scale)
    to_gate = Multiplier.of(fine_scale / (3 / 32768))
    supported(to_result.shift <= 0, "its result's scale is too small for that of its operand")

    def hard_swish(x: int) -> int:
        fine = (x - source.zero_point) << 7
        gate = clamp(fine << max(to_gate.shift - 1, 0), -32768, 32767)
        gate = high_product(gate, to_gate.short_value, 15)
        if to_gate.shift > 0:
            gate = clamp(gate << 1, -32768, 32767)
        gate = (rounding_shift(gate, max(-to_gate.shift, 0)) + 32768) >> 1
        gated = math.trunc(gate * high_product(fine, to_result.short_value, 15) / 32768)
        return clamp(rounding_shift(gated, -to_result.shift) + result.zero_point, -128, 127)

    return hard_swish

"""Softmax. Each row's exponentials are of its elements' distances below the row's maximum."""

from dataclasses import dataclass

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.normalisation import Softmax
from planner.targets.shared.fixed_point import functions
from planner.targets.shared.fixed_point.scaling import (
    INT32_MAX,
    Multiplier,
    affine,
    clamp,
    high_product,
    require_symmetric,
    single,
    supported,
)

SUM_BITS = 12
"""With int8 operands, each exponential loses this many bits, rounded, before it is summed."""


@dataclass(frozen=True, slots=True)
class SoftmaxParameters:
    multiplier: Multiplier
    """Scales `x - maximum`: for int8, to Q5 (its shift may be 31); for int16, so that -65535
    stands for -10."""
    low: int
    high: int
    """The range of the result. `low` stands for a probability of zero."""


def softmax_parameters(node: Node) -> SoftmaxParameters:
    op, x, y = node.op, node.operands[0], node.results[0]
    assert isinstance(op, Softmax)
    supported(not op.log, "no kernel for a quantised log softmax; dequantise its operand first")
    source, result = affine(x), affine(y)
    scale = single(op.beta) * source.scale
    if x.type.dtype is DType.INT16:
        require_symmetric(x, y)
        supported(abs(result.scale * 32768 - 1) <= 1e-3, "its result's scale must be 1/32768")
        return SoftmaxParameters(Multiplier.of(scale / (10 / 65535)), 0, result.high)
    levels = result.high - result.low + 1
    supported(
        result.zero_point == result.low and abs(result.scale * levels - 1) <= 1e-3,
        f"its result must have the scale 1/{levels} and the zero point {result.low}",
    )
    supported(scale * (1 << 26) > 1, "its beta, or its operand's scale, is too small")
    # Only here may a factor reach 2**31, which is past what `Multiplier.of` accepts.
    quarter = Multiplier.of(min(scale * (1 << 26), INT32_MAX) / 4)
    return SoftmaxParameters(Multiplier(quarter.value, quarter.shift + 2), result.low, result.high)


def exponentials(multiplier: Multiplier) -> tuple[int, ...]:
    """For int8, in Q0: the exponential of each distance from 0 to 255."""
    radius = (31 << 26) >> multiplier.shift
    return tuple(
        functions.exp_of_negative(high_product(-distance << multiplier.shift, multiplier.value), 5)
        if distance <= radius
        else 0
        for distance in range(256)
    )


def int8_reciprocal(total: int, result_bits: int) -> tuple[int, int]:
    """From a row's sum, the `(factor, shift)` of `high_product(exponential, factor) / 2**shift`."""
    bits = total.bit_length()
    factor = functions.one_over_one_plus((total << 32 >> bits) - (1 << 31))
    return factor, bits + SUM_BITS - 1 - result_bits


def int16_reciprocal(total: int) -> tuple[int, int]:
    """From a row's sum, the `(factor, shift)` of `exponential * factor / 2**shift`."""
    bits = total.bit_length()
    normalised = ((total << 31 >> bits) + (1 << 13)) >> 14
    position = clamp(normalised - (3 << 15), -32768, 32767)
    return functions.interpolate(functions.reciprocal_table(), position), bits - 1

"""Sums and means. A pool needs only `Affine.activation_range`: it works on stored values."""

import math
from dataclasses import dataclass, replace

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.reduction import Reduce
from ir.ops.rounding import rounds_in_floats
from planner.targets.shared.fixed_point.scaling import (
    INT32_MAX,
    Multiplier,
    Rescale,
    affine,
    single,
    supported,
)

UNIT_LENGTH_BITS = 7
"""The fractional bits of an L2 normalisation's result."""

_MAX_LENGTH = (1 << 29) // 255**2


@dataclass(frozen=True, slots=True)
class SumParameters:
    """`rescale(sum(x) - offset)`."""

    offset: int
    rescale: Rescale


def sum_parameters(node: Node) -> SumParameters:
    """For a `Reduce` that is a sum or a mean."""
    op, x = node.op, node.operands[0]
    assert isinstance(op, Reduce)
    source, result = affine(x), affine(node.results[0])
    count = math.prod(x.type.static_shape[axis] for axis in op.axes)
    rescale = result.rescale(source.scale / result.scale)
    if rounds_in_floats(op):
        step = single(result.scale * max(count, 1)) if op.reduction == "mean" else result.scale
        multipliers, wide = (Multiplier.of_float32(source.scale / step),), result.high > 127
        wide = wide or count * (source.high - source.low) > INT32_MAX
        rescale = replace(rescale, multipliers=multipliers, wide=wide, in_floats=True)
    elif op.reduction == "mean" and count:
        (whole,) = rescale.multipliers
        bits = min(count.bit_length() - 1, 32, 31 + whole.shift)
        divided = Multiplier((whole.value << bits) // count, whole.shift - bits)
        rescale = replace(rescale, multipliers=(divided,))
    return SumParameters(source.zero_point * count, rescale)


def unit_length_zero_point(node: Node) -> int:
    """All that an L2 normalisation needs of its operand's quantisation."""
    source, result = (affine(each, (DType.INT8,)) for each in (*node.operands, *node.results))
    length = node.operands[0].type.static_shape[-1]
    supported(length <= _MAX_LENGTH, f"its rows may have at most {_MAX_LENGTH:,} elements")
    supported(
        (result.scale, result.zero_point) == (2.0**-UNIT_LENGTH_BITS, 0),
        "its result must have the scale 1/128 and the zero point 0",
    )
    return source.zero_point

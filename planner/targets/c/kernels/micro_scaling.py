"""Scaling int8 results on 32-bit cores, in the terms of the library's micro/scaling.h."""

from collections.abc import Sequence

import numpy as np

from ir.dtypes import DType
from planner.targets.c.kernel import Fields
from planner.targets.c.operands import Operand, table
from planner.targets.c.sources import defined_numbers
from planner.targets.shared.fixed_point.binary import AddParameters, MulParameters
from planner.targets.shared.fixed_point.scaling import Multiplier, Rescale

_HALF = Multiplier(1 << 30, 0)


def is_quick(multiplier: Multiplier) -> bool:
    """Whether it is so far below a half that twice a product leaves room for a zero point."""
    return not multiplier.value or (multiplier.shift, multiplier.value) < (-1, (1 << 31) - 1024)


def rounding_of(rescale: Rescale) -> str:
    """The quickest of the roundings that is exact."""
    if rescale.in_floats:
        return "ROUNDING_FLOAT"
    if not all(map(is_quick, rescale.multipliers)):
        return "ROUNDING_GENERAL"
    return "ROUNDING_RECTIFIED" if rescale.low >= rescale.zero_point else "ROUNDING_QUICK"


def stored_results(
    name: str, rescale: Rescale, channels: int
) -> tuple[Fields, tuple[Operand, Operand]]:
    """The `struct results_s8` and the two tables of a `struct block`."""
    rounding = rounding_of(rescale)
    if rounding == "ROUNDING_FLOAT":
        each = [(int(np.float32(m.real).view(np.int32)), m.shift) for m in rescale.multipliers]
    elif rounding == "ROUNDING_GENERAL":
        each = [(m.value, m.shift) for m in rescale.multipliers]
    else:
        each = [quick_scale(m) for m in rescale.multipliers]
    limits = {"zero_point": rescale.zero_point, "low": rescale.low, "high": rescale.high}
    number = defined_numbers("micro/scaling.h", None)[rounding]
    return {"rounding": number, **limits}, scale_tables(name, each, channels)


def quick_scale(multiplier: Multiplier) -> tuple[int, int]:
    """Zero has no top bit to take for granted, so a shift that leaves nothing stands for it."""
    value, shift = (multiplier.value, multiplier.shift) if multiplier.value else (1 << 30, -32)
    return 2 * value - (1 << 32), -shift - 1


def scale_tables(
    name: str, each: Sequence[tuple[int, int]], channels: int
) -> tuple[Operand, Operand]:
    values, shifts = zip(*list(each) * (channels // len(each)), strict=True)
    return (
        table(f"multipliers for {name}", values, DType.INT32),
        table(f"shifts for {name}", shifts, DType.INT8),
    )


def _scale_fields(multiplier: Multiplier) -> Fields:
    return dict(zip(("value", "shift"), quick_scale(multiplier), strict=True))


def _pair_fields(zero_points: Sequence[int], rescale: Rescale, terms: Fields) -> Fields:
    by: Fields = {
        "a_zero_point": zero_points[0],
        "b_zero_point": zero_points[1],
        "scale": _scale_fields(rescale.multipliers[0]),
        "zero_point": rescale.zero_point,
        **terms,
    }
    return {"multiplies": not terms, "low": rescale.low, "high": rescale.high, "by": by}


def product_fields(parameters: MulParameters) -> Fields:
    """For binary_s8.h."""
    return _pair_fields(parameters.zero_points, parameters.rescale, {})


def sum_fields(parameters: AddParameters, subtracts: bool) -> tuple[Fields, bool]:
    """For binary_s8.h, and whether the operands must change places.

    The operand with the larger scale is only halved, which is exact, and it goes first.
    """
    alignment = parameters.alignment
    is_swapped = alignment.multipliers[0] != _HALF
    step = -1 if is_swapped else 1
    (_, other), signs = alignment.multipliers[::step], (1, -1 if subtracts else 1)[::step]
    # A half is not quick, but a quarter of twice the value is, and is as exact.
    is_half = other == _HALF
    terms: Fields = {
        "a_factor": signs[0] << (alignment.left_shift - 1),
        "b_sign": signs[1],
        "b_shift": alignment.left_shift + is_half,
        "b_scale": _scale_fields(Multiplier(other.value, other.shift - is_half)),
    }
    return _pair_fields(alignment.zero_points[::step], parameters.rescale, terms), is_swapped

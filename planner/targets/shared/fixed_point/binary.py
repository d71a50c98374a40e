"""Element-wise operators with two operands."""

from dataclasses import dataclass

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.elementwise import Binary, SquaredDifference, Unary
from planner.targets.shared.fixed_point.scaling import (
    Affine,
    Multiplier,
    Rescale,
    affine,
    require_symmetric,
    supported,
)


@dataclass(frozen=True, slots=True)
class Alignment:
    """Brings two operands to one scale: each is `multiplier((x - zero_point) << left_shift)`."""

    zero_points: tuple[int, int]
    multipliers: tuple[Multiplier, Multiplier]
    left_shift: int


@dataclass(frozen=True, slots=True)
class AddParameters:
    """`rescale(a + b)`, `rescale(a - b)` or `rescale((a - b) ** 2)`, of the aligned operands."""

    alignment: Alignment
    rescale: Rescale


@dataclass(frozen=True, slots=True)
class MulParameters:
    """`rescale((a - zero_points[0]) * (b - zero_points[1]))`."""

    zero_points: tuple[int, int]
    rescale: Rescale


@dataclass(frozen=True, slots=True)
class PReluParameters:
    """With zero points removed: `positive(a)` if `a >= 0`, otherwise `negative(a * b)`."""

    zero_points: tuple[int, int]
    positive: Rescale
    negative: Rescale


def add_parameters(node: Node) -> AddParameters:
    """For an `Add`, a `Sub` or a `SquaredDifference`."""
    a, b, result = _sides(node)
    common, is_wide = 2 * max(a.scale, b.scale), node.results[0].type.dtype is DType.INT16
    if isinstance(node.op, SquaredDifference):
        left_shift = 0 if is_wide else 7
        factor = common * common / (result.scale * (1 << 2 * left_shift))
    else:
        left_shift = 15 if is_wide else 20
        factor = common / (result.scale * (1 << left_shift))
        supported(factor < 1, "its result's scale is too small for those of its operands")
    multipliers = (Multiplier.of(a.scale / common), Multiplier.of(b.scale / common))
    alignment = Alignment((a.zero_point, b.zero_point), multipliers, left_shift)
    return AddParameters(alignment, result.rescale(factor, _activation(node)))


def mul_parameters(node: Node) -> MulParameters:
    a, b, result = _sides(node)
    rescale = result.rescale(a.scale * b.scale / result.scale, _activation(node))
    return MulParameters((a.zero_point, b.zero_point), rescale)


def prelu_parameters(node: Node) -> PReluParameters:
    a, b, result = affine(node.operands[0]), affine(node.operands[1]), affine(node.results[0])
    return PReluParameters(
        (a.zero_point, b.zero_point),
        result.rescale(a.scale / result.scale, _activation(node)),
        result.rescale(a.scale * b.scale / result.scale, _activation(node)),
    )


def comparison_alignment(node: Node) -> Alignment:
    a, b = (affine(operand, (DType.INT8,)) for operand in node.operands)
    supported(max(a.scale, b.scale) < 1, "a quantised comparison needs scales below 1")
    multipliers = (Multiplier.of(a.scale), Multiplier.of(b.scale))
    return Alignment((a.zero_point, b.zero_point), multipliers, 8)


def _sides(node: Node) -> tuple[Affine, Affine, Affine]:
    if node.results[0].type.dtype is DType.INT16:
        require_symmetric(*node.operands, *node.results)
    return affine(node.operands[0]), affine(node.operands[1]), affine(node.results[0])


def _activation(node: Node) -> Unary | None:
    assert isinstance(node.op, Binary)
    return node.op.activation

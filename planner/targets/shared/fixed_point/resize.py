"""Where the positions of a resized axis read. Results are blends of stored values."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.sampling import Resize
from planner.targets.shared.fixed_point.scaling import affine, round_away, single, supported

WEIGHT_BITS = 10
_ONE = 1 << WEIGHT_BITS

_NEAREST = {
    ("asymmetric", "floor"),
    ("tf_half_pixel_for_nn", "floor"),
    ("align_corners", "round_prefer_ceil"),
}
_LINEAR = {"asymmetric", "half_pixel", "align_corners"}


class Taps(NamedTuple):
    """`x[low] * (1024 - weight) + x[high] * weight`.

    After both axes, the blend is divided by `2**20`, and halves round away from zero.
    """

    low: int
    high: int
    weight: int


def resize_taps(node: Node) -> tuple[Callable[[int], Taps], ...]:
    """For each of the node's two axes, from a position in the result to what it reads."""
    op, x, y = node.op, node.operands[0].type, node.results[0].type
    assert isinstance(op, Resize)
    affine(node.operands[0], (DType.INT8, DType.UINT8, DType.INT16))
    supported(x.rank == 4 and len(op.axes) == 2, "a quantised resize takes two axes of four")
    is_nearest = op.mode == "nearest" and (op.coordinates, op.rounding) in _NEAREST
    is_linear = op.mode == "linear" and op.coordinates in _LINEAR
    sizes = [(x.static_shape[axis], y.static_shape[axis]) for axis in op.axes]
    supported(
        (is_nearest or is_linear)
        and not op.antialias
        and all(old * scale == new for (old, new), scale in zip(sizes, op.scales, strict=False)),
        "a quantised resize has only TensorFlow Lite's modes; dequantise its operand first",
    )
    return tuple(partial(_nearest if is_nearest else _linear, op, *each) for each in sizes)


def _ratio(op: Resize, old: int, new: int) -> tuple[int, int]:
    return (old - 1, new - 1) if op.coordinates == "align_corners" and new > 1 else (old, new)


def _nearest(op: Resize, old: int, new: int, position: int) -> Taps:
    above, below = _ratio(op, old, new)
    centre = position + 0.5 * (op.coordinates == "tf_half_pixel_for_nn")
    real = single(centre * single(above / below))
    index = min(math.floor(real) if op.rounding == "floor" else round_away(real), old - 1)
    return Taps(index, index, 0)


def _linear(op: Resize, old: int, new: int, position: int) -> Taps:
    above, below = _ratio(op, old, new)
    step = (_ONE * above + below // 2) // below
    fixed = position * step + (step // 2 - _ONE // 2) * (op.coordinates == "half_pixel")
    low, weight = divmod(min(max(fixed, 0), (old - 1) * _ONE), _ONE)
    return Taps(low, low + (weight > 0), weight)

"""Quantised resizes: blends of stored values, with whole weights."""

from dataclasses import dataclass, replace

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.rounding import rounds_in_floats
from ir.ops.sampling import Resize
from planner.targets.shared.fixed_point.scaling import Multiplier, Rescale, affine, supported
from planner.targets.shared.resampling import ResizedAxis

_TFLITE_BITS = 10
# Weights this fine move a 16-bit result by a small part of a step, and a blend still fits 64 bits.
_FINE_BITS = 20

_NEAREST = {
    ("asymmetric", "floor"),
    ("tf_half_pixel_for_nn", "floor"),
    ("align_corners", "round_prefer_ceil"),
}
_LINEAR = {"asymmetric", "half_pixel", "align_corners"}


@dataclass(frozen=True)
class ResizeParameters:
    """Along each of two axes, `x[low] * (2**bits - weight) + x[high] * weight`.

    Without a `rescale`, the blend is divided by `4**bits`, and halves round away from zero.
    """

    axes: dict[int, ResizedAxis]
    bits: int
    zero_point: int = 0
    """What is taken from the operand before a rescale."""
    rescale: Rescale | None = None

    def taps(self, axis: int, part: slice) -> Array:
        """The rows `low`, `high` and `weight`, for these positions of the result."""
        taps = self.axes[axis].taps(part, np.dtype(float))
        low, high = taps.indices[[0, -1]] + taps.window.start
        weight = 0 * low if taps.weights is None else np.rint(taps.weights[1] * 2**self.bits)
        return np.array([low, high, weight], np.int64)


def resize_parameters(node: Node) -> ResizeParameters:
    op, x, y = node.op, node.operands[0].type, node.results[0].type
    assert isinstance(op, Resize)
    source = affine(node.operands[0])
    supported(len(op.axes) <= 2 <= x.rank <= 4, "a quantised resize takes two axes of up to four")
    axes = {
        axis: ResizedAxis(op, entry, x.static_shape[axis], y.static_shape[axis])
        for entry, axis in enumerate(op.axes)
    }
    in_floats = rounds_in_floats(op)
    is_simple = op.mode != "cubic" and not op.antialias and not op.region
    supported(
        is_simple and (in_floats or _is_tflite_mode(op, [a.whole for a in axes.values()])),
        "a quantised resize has only TensorFlow Lite's modes; dequantise its operand first",
    )
    if not in_floats:
        axes = {axis: _as_tflite(each) for axis, each in axes.items()}
    for axis in [each for each in range(x.rank) if each not in axes][: 2 - len(axes)]:
        length = x.static_shape[axis]
        axes[axis] = ResizedAxis(Resize((axis,), (length,)), 0, length, length)
    if not in_floats or op.mode == "nearest":
        return ResizeParameters(axes, _TFLITE_BITS)
    result = affine(node.results[0])
    multiplier = Multiplier.of_float32(source.scale / result.scale / 4**_FINE_BITS)
    rescale = Rescale((multiplier,), result.zero_point, result.low, result.high, True, True)
    return ResizeParameters(axes, _FINE_BITS, source.zero_point, rescale)


def _is_tflite_mode(op: Resize, axes: list[ResizedAxis]) -> bool:
    if any(each.old * scale != each.new for each, scale in zip(axes, op.scales, strict=False)):
        return False
    if op.mode == "nearest":
        return (op.coordinates, op.rounding) in _NEAREST
    return op.coordinates in _LINEAR


def _as_tflite(axis: ResizedAxis) -> ResizedAxis:
    if axis.op.mode == "nearest":
        return replace(axis, op=replace(axis.op, single_precision=True))
    return replace(axis, grid=1 << _TFLITE_BITS)

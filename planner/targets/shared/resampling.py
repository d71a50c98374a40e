"""Which elements each position of a resized axis reads, and with what weights."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ir.dtypes import Array
from ir.ops.sampling import Resize

# Positions that are whole or halves on paper must round as such, despite floating point.
_POSITION_DIGITS = 9
_NEAR_HALF = 1e-6
# What is added before scaling, and taken away after.
_CENTRES = {
    "half_pixel": (0.5, 0.5),
    "pytorch_half_pixel": (0.5, 0.5),
    "tf_half_pixel_for_nn": (0.5, 0),
    "asymmetric": (0, 0),
    "align_corners": (0, 0),
}


class Taps(NamedTuple):
    """What some positions of one axis of the result read: a row of each table for each tap."""

    window: slice
    indices: Array
    """Counted from the start of the window."""
    weights: Array | None
    outside: Array | None
    """The positions that take the extrapolation value."""


@dataclass(frozen=True)
class ResizedAxis:
    op: Resize
    entry: int
    """Its place in the operator's lists."""
    old: int
    new: int
    grid: int = 0
    """If given, the step and the offset are whole numbers of parts this fine, as in fixed point."""

    @property
    def whole(self) -> "ResizedAxis":
        """The axis that it is a part of, or itself."""
        part = self.op.part_of(self.entry)
        if part is None:
            return self
        return replace(self, op=replace(self.op, parts=()), old=part.old, new=part.new)

    @property
    def scale(self) -> float:
        return self.op.scale(self.entry, self.old, self.new)

    @property
    def line(self) -> tuple[float, float]:
        return self.op.line(self.entry, self.old, self.new)

    @property
    def sharpness(self) -> float:
        return min(self.scale, 1) if self.op.antialias else 1

    @property
    def tap_count(self) -> int:
        return self.op.tap_count(self.scale)

    def span(self, count: int) -> int:
        """The most elements that this many positions read."""
        return min(math.ceil((count - 1) * abs(self.line[0])) + self.tap_count + 1, self.old)

    def taps(self, part: slice, dtype: np.dtype[Any]) -> Taps:
        if own := self.op.part_of(self.entry):
            taps = self.whole.taps(slice(part.start + own.start, part.stop + own.start), dtype)
            window = slice(taps.window.start - own.first, taps.window.stop - own.first)
            assert 0 <= window.start < window.stop <= self.old, "a piece reads past its window"
            return taps._replace(window=window)
        at = self._positions(np.arange(part.start, part.stop, dtype=float))
        weights = outside = None
        if self.op.region:
            outside = (at < 0) | (at > self.old - 1)
        if self.op.mode == "nearest":
            indices = self._nearest(at)[None]
        else:
            reach = self.tap_count // 2
            indices = np.floor(at) + np.arange(1 - reach, 1 + reach)[:, None]
            weights = self._filter(np.abs(indices - at) * self.sharpness)
            if self.op.exclude_outside:
                weights *= (indices >= 0) & (indices < self.old)
            weights = (weights / weights.sum(0)).astype(dtype)
        indices = indices.clip(0, self.old - 1).astype(np.intp)
        first = int(indices.min())
        return Taps(slice(first, int(indices.max()) + 1), indices - first, weights, outside)

    def _positions(self, indices: Array) -> Array:
        slope, offset = self.line
        if self.grid:
            step = math.floor(round(slope * self.grid, _POSITION_DIGITS) + 0.5)
            start = step // 2 - self.grid // 2 if self.op.coordinates == "half_pixel" else 0
            return np.asarray((indices * step + start) / self.grid)
        if self.op.single_precision and slope:
            centres = (indices + offset / slope).astype(np.float32)
            return (centres * np.float32(slope)).astype(float)
        if self.op.mode == "nearest" and slope and self.op.coordinates in _CENTRES:
            return self._as_onnx_runtime(indices.astype(np.float32))
        return np.round(indices * slope + offset, _POSITION_DIGITS)

    def _as_onnx_runtime(self, indices: Array) -> Array:
        """Where a position is a tie on paper, the order of the float32 steps picks the pixel."""
        if self.op.coordinates == "align_corners":
            at = indices * (self.old - 1) / max(self.new - 1, 1)
        else:
            added, taken = _CENTRES[self.op.coordinates]
            at = (indices + added) / np.float32(self.scale) - taken
        half = np.floor(at).astype(float) + 0.5
        snapped: Array = np.where(np.abs(at - half) <= _NEAR_HALF, half, at)
        return snapped

    def _nearest(self, at: Array) -> Array:
        rounding = self.op.rounding
        shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
        rounded: Array = (np.ceil if rounding in ("ceil", "round_prefer_floor") else np.floor)(
            at + shift
        )
        return rounded

    def _filter(self, distance: Array) -> Array:
        if self.op.mode == "linear":
            return np.where(distance < 1, 1 - distance, 0)
        a = self.op.cubic_coefficient
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        far = a * (distance - 1) * (distance - 2) ** 2
        return np.where(distance <= 1, near, np.where(distance < 2, far, 0))

"""Sampling an image at other positions: resizing it, and pooling regions of it."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from ir.cuts import Cut, Reach
from ir.dims import Dim
from ir.op import (
    Op,
    Permuted,
    Types,
    require,
    require_axes,
    require_count,
    require_same_dtype,
)
from ir.ops.rounding import Rounded
from ir.ops.views import resized
from ir.types import TensorType

Interpolation = Literal["nearest", "linear", "cubic"]
Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_MOST_GRAIN = 32
_FIXED_POINT_ERROR = 2**-11
"""In the step of a quantised resize."""

# When enlarging by a whole factor, these make `nearest` repeat each element that many times.
_REPEATING = {
    ("asymmetric", "floor"),
    ("tf_half_pixel_for_nn", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}


@dataclass(frozen=True)
class ResizedPart:
    """A piece has the positions from `start` on of an axis that goes from `old` to `new`."""

    entry: int
    """The axis's place in the operator's lists."""
    old: int
    new: int
    start: int
    first: int
    """Where the piece's operand begins."""


@dataclass(frozen=True)
class Resize(Rounded):
    """Gives each of `axes` its new size. The modes are those of ONNX's Resize.

    Position `i` of the result reads the operand at `(i + 0.5) / scale - 0.5` for `half_pixel`,
    `i / scale` for `asymmetric`, `(i + 0.5) / scale` for `tf_half_pixel_for_nn`, and
    `i * (old - 1) / (new - 1)` for `align_corners`. Reads past an edge take the edge's value.
    """

    axes: tuple[int, ...]
    sizes: tuple[Dim, ...]
    mode: Interpolation = "nearest"
    coordinates: Coordinates = "half_pixel"
    rounding: Rounding = "round_prefer_floor"
    """How `nearest` picks an element."""
    scales: tuple[float, ...] = ()
    """For each axis. Without them, a scale is the new size over the old."""
    cubic_coefficient: float = -0.75
    exclude_outside: bool = False
    """Give no weight to reads past an edge."""
    antialias: bool = False
    """When shrinking, widen the filter by the same factor."""
    region: tuple[tuple[float, float], ...] = ()
    """For `tf_crop_and_resize`: each axis's start and end, as shares of its length."""
    extrapolation: float = 0.0
    """For `tf_crop_and_resize`: the value outside the operand."""
    single_precision: bool = False
    """Multiply by `old / new` in float32, as TensorFlow Lite does. That breaks ties its way."""
    parts: tuple[ResizedPart, ...] = ()
    """For a piece of a larger resize."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        count = len(self.axes)
        require_axes(self.axes, x.rank)
        require(len(self.sizes) == count, "it needs a size for each axis")
        require(
            len(self.scales) in (0, count) and all(0 < each < 2**48 for each in self.scales),
            "it needs a positive scale for each axis, or none",
        )
        require(
            len(self.region) == count * (self.coordinates == "tf_crop_and_resize"),
            "it needs a region for each axis if it crops, and otherwise none",
        )
        sizes = dict(zip(self.axes, self.sizes, strict=True))
        require(
            all(x.shape[axis] != 0 or size == 0 for axis, size in sizes.items()),
            "an empty axis can't be resized",
        )
        return (x.with_shape(sizes.get(axis, dim) for axis, dim in enumerate(x.shape)),)

    def part_of(self, entry: int) -> ResizedPart | None:
        return next((each for each in self.parts if each.entry == entry), None)

    def scale(self, entry: int, old: int, new: int) -> float:
        if part := self.part_of(entry):
            old, new = part.old, part.new
        return self.scales[entry] if self.scales else max(new, 1) / max(old, 1)

    def line(self, entry: int, old: int, new: int) -> tuple[float, float]:
        """Position `i` of the whole result is at `i * slope + offset` in the whole operand."""
        if part := self.part_of(entry):
            old, new = part.old, part.new
        step, last = 1 / self.scale(entry, old, new), old - 1
        match self.coordinates:
            case "asymmetric":
                return step, 0
            case "tf_half_pixel_for_nn":
                return step, step / 2
            case "align_corners":
                return last / max(new - 1, 1), 0
            case "pytorch_half_pixel" if new == 1:
                return 0, 0
            case "half_pixel_symmetric":
                return step, (old - new * step + step - 1) / 2
            case "tf_crop_and_resize":
                start, end = self.region[entry]
                if new == 1:
                    return 0, (start + end) * last / 2
                return (end - start) * last / (new - 1), start * last
        return step, (step - 1) / 2

    def tap_count(self, scale: float) -> int:
        """How many positions of the operand one of the result reads along an axis."""
        if self.mode == "nearest":
            return 1
        sharpness = min(scale, 1) if self.antialias else 1
        return 2 * math.ceil((1 if self.mode == "linear" else 2) / sharpness)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        old, new = operands[0].static_shape[axis], result.static_shape[axis]
        if axis not in self.axes:
            return Cut(new, (Reach(axis),))
        entry = self.axes.index(axis)
        if self.region or self.part_of(entry):
            return None
        if self._repeats(entry, old, new):
            return Cut(new, (Reach.scaled(axis, 1, new // old),), new // old)
        # Windows advance at a simple ratio, and are widened by how far the line leaves it.
        slope, offset = self.line(entry, old, new)
        ratio = Fraction(slope).limit_denominator(_MOST_GRAIN)
        stride, grain = ratio.as_integer_ratio()
        is_exact = ratio == slope and grain.bit_count() == 1 and offset * 2 * grain % 1 == 0
        is_exact = is_exact and max(old, new) < 1 << 22
        error = 0.0 if is_exact else 1e-5 + old * 2**-21
        error += (new + 4) * _FIXED_POINT_ERROR * bool(operands[0].quantisation and not is_exact)
        drifts = (offset, offset + (new - 1) * (slope - stride / grain))
        reach = max(self.tap_count(self.scale(entry, old, new)) // 2, 1)
        first = math.floor((min(drifts) - error) * grain) + (1 - reach) * grain
        last = math.floor((max(drifts) + error) * grain) + reach * grain
        return (
            Cut(new, (Reach(axis, stride, first, last, grain),), grain, is_exact)
            if stride
            else None
        )

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        if axis not in self.axes:
            return self
        entry, cut = self.axes.index(axis), self.cut(operands, result, axis)
        old, new = operands[0].static_shape[axis], result.static_shape[axis]
        op = replace(self, sizes=resized(self.sizes, entry, stop - start))
        if self._repeats(entry, old, new):
            return op
        reach = cut and cut.reads[0]
        assert cut and reach
        first = max(reach.start(start), 0)
        if cut.is_uniform and reach.stop(stop) <= old:
            # Such a piece is like the first of its size that reaches no edge.
            periods = min(first // reach.stride, start // reach.divisor)
            start, first = start - periods * reach.divisor, first - periods * reach.stride
        return replace(op, parts=(*self.parts, ResizedPart(entry, old, new, start, first)))

    def _repeats(self, entry: int, old: int, new: int) -> bool:
        """Only for a power of two is a kernel's step exact, wherever along the axis it starts."""
        factor = new // old
        is_exact = new == old * factor and factor.bit_count() == 1
        is_exact = is_exact and self.scale(entry, old, new) == factor
        return (
            is_exact and self.mode == "nearest" and (self.coordinates, self.rounding) in _REPEATING
        )

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return Permuted(replace(self, axes=tuple(map(order.index, self.axes))), (True,))


@dataclass(frozen=True)
class RoiAlign(Op):
    """Cuts each region into `size` bins, and averages bilinear samples of each bin.

    Operands: NCHW images, regions `[count, 4]` as (x1, y1, x2, y2), and each region's image.
    """

    size: tuple[int, int]
    scale: float = 1.0
    """From the regions' coordinates to the image's."""
    samples: int = 0
    """Along each axis of a bin. 0 is one for each pixel."""
    half_pixel: bool = True
    """Pixels are centred on halves. Without that, a region is at least one pixel across."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        x, regions, images = operands
        require_same_dtype((x, regions))
        require(x.rank == 4 and x.dtype.is_float, "it needs NCHW images of floats")
        require(
            images.rank == 1 and images.dtype.is_integer and regions.shape == (*images.shape, 4),
            "it needs four coordinates and an image index for each region",
        )
        require(min(self.size) > 0 <= self.samples, "its sizes must be positive")
        return (x.with_shape((*images.shape, x.shape[1], *self.size)),)

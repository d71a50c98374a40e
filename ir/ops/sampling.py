"""Sampling an image at other positions: resizing it, and pooling regions of it."""

from dataclasses import dataclass, replace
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

# When enlarging by a whole factor, these make `nearest` repeat each element that many times.
_REPEATING = {
    ("asymmetric", "floor"),
    ("tf_half_pixel_for_nn", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}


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

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        old, new = operands[0].static_shape[axis], result.static_shape[axis]
        if axis not in self.axes:
            return Cut(new, (Reach(axis),))
        factor = new // old
        # Only for a power of two is a kernel's step exact, wherever along the axis it starts.
        is_exact = new == old * factor and factor.bit_count() == 1
        is_exact = is_exact and (not self.scales or self.scales[self.axes.index(axis)] == factor)
        repeats = self.mode == "nearest" and (self.coordinates, self.rounding) in _REPEATING
        return Cut(new, (Reach.scaled(axis, 1, factor),), factor) if is_exact and repeats else None

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        if axis not in self.axes:
            return self
        return replace(self, sizes=resized(self.sizes, self.axes.index(axis), stop - start))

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

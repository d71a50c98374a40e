"""Operators that sample an image at positions that another tensor gives."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product as combinations
from typing import NamedTuple

from ir.dims import fixed, product
from ir.dtypes import DType
from ir.graph import Tensor
from ir.op import require
from ir.ops import elementwise as e
from ir.ops.elementwise import Floor, Mod, Round
from ir.ops.movement import Gather
from ir.ops.sampling import RoiAlign
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import converts

_CUBIC = -0.75
_MOST_AXES = 4


class _Tap(NamedTuple):
    offset: Tensor
    weight: Tensor


@converts("RoiAlign")
def roi_align(node: Context, g: Builder) -> Tensor:
    x, regions, images = node.operands()
    node.choice("mode", ("avg",))
    modes = ("half_pixel", "output_half_pixel")
    coordinates = node.choice("coordinate_transformation_mode", modes, modes[node.opset < 16])
    op = RoiAlign(
        (node.integer("output_height"), node.integer("output_width")),
        node.number("spatial_scale"),
        node.integer("sampling_ratio"),
        coordinates == "half_pixel",
    )
    return g.cast(g.apply(op, g.widen(x), g.widen(regions), images), x.type.dtype)


@converts("GridSample")
def grid_sample(node: Context, g: Builder) -> Tensor:
    """A weighted sum of gathers."""
    x, grid = node.operand(0), g.widen(node.operand(1))
    batch, channels, *spatial = x.type.shape
    require(
        0 < len(spatial) <= _MOST_AXES
        and (grid.type.rank, grid.type.shape[-1]) == (x.type.rank, len(spatial)),
        f"its grid must hold a coordinate for each spatial axis, of at most {_MOST_AXES}",
    )
    values = g.cast(g.reshape(x, (batch, channels, product(spatial))), grid.type.dtype)
    # A grid gives the last axis first.
    coordinates = [g.pick(grid, grid.type.rank - 1, at) for at in range(len(spatial))][::-1]
    axes = [
        list(_taps(node, g, at, fixed(dim), fixed(product(spatial[axis + 1 :]))))
        for axis, (at, dim) in enumerate(zip(coordinates, spatial, strict=True))
    ]
    terms = (_term(g, values, taps) for taps in combinations(*axes))
    return g.cast(reduce(lambda a, b: g.apply(e.Add(), a, b), terms), x.type.dtype)


def _term(g: Builder, values: Tensor, taps: Sequence[_Tap]) -> Tensor:
    index = reduce(lambda a, b: g.apply(e.Add(), a, b), (tap.offset for tap in taps))
    weight = reduce(lambda a, b: g.apply(e.Mul(), a, b), (tap.weight for tap in taps))
    return g.apply(e.Mul(), g.apply(Gather(2, batch_rank=1), values, index), g.unsqueeze(weight, 1))


def _taps(node: Context, g: Builder, at: Tensor, dim: int, stride: int) -> Iterator[_Tap]:
    mode = node.choice("mode", ("linear", "nearest", "cubic", "bilinear", "bicubic"))
    padding = node.choice("padding_mode", ("zeros", "border", "reflection"))
    margin = 0 if node.flag("align_corners") else 0.5
    at = _affine(g, at, (dim - 1) / 2 + margin, (dim - 1) / 2)
    if padding == "reflection" and mode == "nearest":
        at = _reflected(g, at, dim, margin)
    base = g.apply(Round() if mode == "nearest" else Floor(), at)
    fraction = g.apply(e.Sub(), at, base)
    for offset in {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}[
        mode.removeprefix("bi")
    ]:
        place = g.apply(e.Add(), base, offset)
        place = _reflected(g, place, dim, margin) if padding == "reflection" else place
        inside = g.apply(e.ReplaceNaN(), g.apply(e.Clip(0, dim - 1), place))
        weight = _weight(g, mode, fraction, offset)
        if padding == "zeros":
            weight = g.apply(e.Where(), g.apply(e.Equal(), inside, place), weight, 0)
        yield _Tap(g.apply(e.Mul(), g.cast(inside, DType.INT64), stride), weight)


def _affine(g: Builder, x: Tensor, slope: float, offset: float) -> Tensor:
    return g.apply(e.Add(), g.apply(e.Mul(), x, slope), offset)


def _reflected(g: Builder, at: Tensor, dim: int, margin: float) -> Tensor:
    """Folded back, as often as it takes, into the image and its margin."""
    width = dim - 1 + 2 * margin
    phase = g.apply(Mod(), g.apply(e.Add(), at, margin), 2 * width or 1)
    return _affine(g, g.apply(e.Abs(), g.apply(e.Sub(), phase, width)), -1, width - margin)


def _weight(g: Builder, mode: str, fraction: Tensor, offset: int) -> Tensor:
    """The filter, as a polynomial in the distance to the tap."""
    if mode == "nearest":
        return g.full(fraction.type.shape, 1, fraction.type.dtype)
    terms: tuple[float, ...] = (-1, 1)
    if mode.endswith("cubic"):
        a = _CUBIC
        terms = (a + 2, -a - 3, 0, 1) if offset in (0, 1) else (a, -5 * a, 8 * a, -4 * a)
    distance = _affine(g, fraction, -1 if offset > 0 else 1, abs(offset))
    total = _affine(g, distance, terms[0], terms[1])
    for term in terms[2:]:
        total = g.apply(e.Add(), g.apply(e.Mul(), total, distance), term)
    return total

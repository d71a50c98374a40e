"""Resize, and Upsample, which it replaced."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import get_args

import numpy as np

from ir.dims import Dim, Expr, Shape, fixed, fixed_shape
from ir.graph import Tensor
from ir.op import require
from ir.ops.sampling import Coordinates, Interpolation, Resize, Rounding
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context, normalise_axes
from planner.frontends.onnx.registry import converts

_MODES: tuple[Interpolation, ...] = get_args(Interpolation)
_COORDINATES: tuple[Coordinates, ...] = get_args(Coordinates)
_ROUNDINGS: tuple[Rounding, ...] = get_args(Rounding)


@converts("Resize", "Upsample")
def resize(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    is_early = node.opset < 11 or node.op_type == "Upsample"
    for each in _early_resizes(node) if is_early else [_resize(node)]:
        op = _without_idle_axes(each, x.type.shape)
        x = g.apply(op, x) if op.axes else x
    return x


def _early_resizes(node: Context) -> Iterator[Resize]:
    """These versions leave the rounding open. ONNX Runtime rounds up where an axis shrinks."""
    scales = node.floats(1) if node.has(1) else node.numbers("scales")
    sizes, mode = _scaled(node.operand(0).type.shape, scales), node.choice("mode", _MODES[:2])
    for shrinks in (True, False):
        axes = tuple(axis for axis, scale in enumerate(scales) if (scale < 1) == shrinks)
        yield Resize(
            axes,
            tuple(sizes[axis] for axis in axes),
            mode,
            "asymmetric",
            "ceil" if shrinks else "floor",
            tuple(scales[axis] for axis in axes),
        )


def _resize(node: Context) -> Resize:
    shape = node.operand(0).type.shape
    axes = normalise_axes(node.integers("axes", range(len(shape))), len(shape))
    old = tuple(shape[axis] for axis in axes)
    if node.has(3) and node.operand(3).type.size != 0:
        sizes, scales = _sized(node, old)
    else:
        scales = node.floats(2)
        sizes = _scaled(old, scales)
    coordinates = node.choice("coordinate_transformation_mode", _COORDINATES)
    corners = node.floats(1) if coordinates == "tf_crop_and_resize" else ()
    return Resize(
        axes,
        sizes,
        node.choice("mode", _MODES),
        coordinates,
        node.choice("nearest_mode", _ROUNDINGS),
        scales,
        node.number("cubic_coeff_a"),
        node.flag("exclude_outside"),
        node.flag("antialias", False),
        tuple(zip(corners[: len(axes)], corners[len(axes) :], strict=True)),
        node.number("extrapolation_value"),
    )


def _scaled(old: Shape, scales: tuple[float, ...]) -> Shape:
    require(
        len(scales) == len(old) and all(each > 0 for each in scales),
        "it needs a positive scale for each axis",
    )
    return tuple(map(_scaled_dim, old, scales))


def _scaled_dim(dim: Dim, scale: float) -> Dim:
    ratio = Fraction(scale)
    if isinstance(dim, Expr) and ratio.denominator <= 1024:
        return dim * ratio.numerator // ratio.denominator
    if ratio.denominator == 1:
        return dim * ratio.numerator
    # Exporters count on the product being rounded to float32, as in 10 * 0.7 = 7.
    with np.errstate(over="ignore"):
        return math.floor(np.float32(fixed(dim)) * np.float32(scale))


def _sized(node: Context, old: Shape) -> tuple[Shape, tuple[float, ...]]:
    sizes = node.dims(3)
    policies = ("stretch", "not_larger", "not_smaller")
    policy = node.choice("keep_aspect_ratio_policy", policies, "stretch")
    if policy == "stretch":
        return sizes, ()
    ratios = [new / dim for new, dim in zip(fixed_shape(sizes), fixed_shape(old), strict=True)]
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return tuple(math.floor(dim * scale + 0.5) for dim in fixed_shape(old)), (scale,) * len(old)


def _without_idle_axes(op: Resize, shape: Shape) -> Resize:
    require(len(op.sizes) == len(op.axes), "it needs a size for each axis")
    busy = [
        entry
        for entry, axis in enumerate(op.axes)
        if op.sizes[entry] != shape[axis]
        or (op.scales and op.scales[entry] != 1)
        or (op.region and op.region[entry] != (0, 1))
    ]
    return replace(
        op,
        axes=tuple(op.axes[entry] for entry in busy),
        sizes=tuple(op.sizes[entry] for entry in busy),
        scales=op.scales and tuple(op.scales[entry] for entry in busy),
        region=op.region and tuple(op.region[entry] for entry in busy),
    )

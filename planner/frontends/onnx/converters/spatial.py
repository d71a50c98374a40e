"""Convolution and pooling."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ir.dims import Dim, Shape, ceildiv, fixed, fixed_shape, maximum, minimum, product, upper
from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.limits import check_limit
from ir.op import require
from ir.ops.elementwise import Abs, And, Equal, GreaterOrEqual, Mul, Pow, Where
from ir.ops.indexing import ScatterElements
from ir.ops.movement import Pad, Range
from ir.ops.reduction import Reduce
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from ir.ops.views import Slice
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.converters.constants import positions
from planner.frontends.onnx.registry import converts

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_MOST_INDEXED_TAPS = 1024


def explicit_window(node: Context, size: Sequence[int], spatial: Shape) -> Window:
    """The window as its attributes give it, before `auto_pad` and `ceil_mode`."""
    rank = len(size)
    pads = node.integers("pads", ()) or (0,) * 2 * rank
    strides, dilations = (
        node.integers(name, ()) or (1,) * rank for name in ("strides", "dilations")
    )
    window = Window(tuple(size), strides, dilations, pads[:rank], pads[rank:])
    window.check(spatial)
    return window


def padded_window(node: Context, size: Sequence[int], spatial: Shape) -> Window:
    window = explicit_window(node, size, spatial)
    auto_pad = _auto_pad(node)
    if auto_pad == "NOTSET":
        return window
    totals = [
        maximum(_padding_for(window, axis, dim, ceildiv(dim, window.strides[axis])), 0)
        for axis, dim in enumerate(spatial)
    ]
    return _share_padding(window, [0] * len(totals) if auto_pad == "VALID" else totals, auto_pad)


def _auto_pad(node: Context) -> str:
    return node.choice("auto_pad", _AUTO_PADS) if node.string("auto_pad", "") else "NOTSET"


def _padding_for(window: Window, axis: int, dim: Dim, positions: Dim) -> Dim:
    """The total padding with which the window just fits this many times."""
    return (positions - 1) * window.strides[axis] + window.reach(axis) - dim


def _share_padding(window: Window, totals: Sequence[Dim], auto_pad: str) -> Window:
    less = tuple(total // 2 for total in totals)
    more = tuple(total - total // 2 for total in totals)
    before, after = (less, more) if auto_pad == "SAME_UPPER" else (more, less)
    return replace(window, before=before, after=after)


def conv_window(node: Context, x: Tensor, weights: Tensor) -> Window:
    size = node.integers("kernel_shape", fixed_shape(weights.type.shape[2:]))
    return padded_window(node, size, x.type.shape[2:])


@converts("Conv")
def conv(node: Context, g: Builder) -> Tensor:
    operands = [each for index in range(3) if (each := node.optional(index))]
    window = conv_window(node, node.operand(0), node.operand(1))
    return g.apply(Conv(window, node.integer("group", 1), bias=node.has(2)), *operands)


@converts("ConvTranspose")
def conv_transpose(node: Context, g: Builder) -> Tensor:
    operands = [each for index in range(3) if (each := node.optional(index))]
    spatial = node.operand(0).type.shape[2:]
    size = node.integers("kernel_shape", fixed_shape(node.operand(1).type.shape[2:]))
    window, auto_pad = explicit_window(node, size, spatial), _auto_pad(node)
    extra = node.integers("output_padding", ()) or (0,) * len(spatial)
    wanted: Shape = node.integers("output_shape", ())[-len(spatial) :]
    if not wanted and auto_pad.startswith("SAME"):
        wanted = tuple(dim * stride for dim, stride in zip(spatial, window.strides, strict=True))
    if wanted:
        totals = [
            fixed(_padding_for(window, axis, wanted[axis], dim) + extra[axis])
            for axis, dim in enumerate(spatial)
        ]
        extra = tuple(each - min(total, 0) for each, total in zip(extra, totals, strict=True))
        window = _share_padding(window, [max(total, 0) for total in totals], auto_pad)
    return g.apply(ConvTranspose(window, extra, node.integer("group"), bias=node.has(2)), *operands)


def pool_windows(node: Context) -> tuple[Window, Window]:
    """The window with its stated padding, and with what `ceil_mode` makes of that."""
    spatial = node.operand(0).type.shape[2:]
    window = padded_window(node, node.integers("kernel_shape"), spatial)
    if not node.flag("ceil_mode", False) or _auto_pad(node) != "NOTSET":
        return window, window
    after = []
    for axis, dim in enumerate(spatial):
        front, stride = dim + window.before[axis], window.strides[axis]
        count = ceildiv(front + window.after[axis] - window.reach(axis), stride) + 1
        # A window may not start in the padding at the end.
        count = minimum(count, ceildiv(front, stride))
        after.append(maximum(_padding_for(window, axis, front, count), 0))
    return window, replace(window, after=tuple(after))


@converts("MaxPool")
def max_pool(node: Context, g: Builder) -> Sequence[Tensor]:
    x, window = node.operand(0), pool_windows(node)[1]
    y = g.apply(Pool("max", window), x)
    if not node.wants(1):
        return [y]
    return y, _indices_of_maxima(g, x, y, window, node.flag("storage_order"))


def _indices_of_maxima(g: Builder, x: Tensor, y: Tensor, window: Window, by_column: bool) -> Tensor:
    """For each window, the flat index of the first element that equals its maximum."""
    check_limit("a pooling window with indices", math.prod(window.size), _MOST_INDEXED_TAPS)
    order = (0, 1, *range(2, x.type.rank)[:: -1 if by_column else 1])
    flat = g.reshape(g.apply(Range(x.type.size)), (x.type.shape[axis] for axis in order))
    padding = Pad((0, 0, *window.before), (0, 0, *window.after), value=-1)
    places = g.apply(padding, g.transpose(flat, order))
    values = g.apply(replace(padding, value=0), x)
    found = g.constant(0, DType.INT64)
    for tap in reversed(list(np.ndindex(window.size))):
        starts = (index * step for index, step in zip(tap, window.dilations, strict=True))
        under = Slice((0, 0, *starts), y.type.shape, (1, 1, *window.strides))
        place = g.apply(under, places)
        is_equal = g.apply(Equal(), g.apply(under, values), y)
        is_maximum = g.apply(And(), is_equal, g.apply(GreaterOrEqual(), place, 0))
        found = g.apply(Where(), is_maximum, place, found)
    return found


@converts("MaxUnpool")
def max_unpool(node: Context, g: Builder) -> Tensor:
    x, indices = node.operand(0), node.operand(1)
    spatial = x.type.shape[2:]
    window = explicit_window(node, node.integers("kernel_shape"), spatial)
    grown = (
        _padding_for(window, axis, window.before[axis] + window.after[axis], dim)
        for axis, dim in enumerate(spatial)
    )
    shape = node.dims(2) if node.has(2) else (*x.type.shape[:2], *grown)
    zeros = g.full((product(shape),), 0, x.type.dtype)
    flat = (g.reshape(each, (each.type.size,)) for each in (indices, x))
    return g.reshape(g.apply(ScatterElements(0), zeros, *flat), shape)


@converts("Col2Im")
def col2im(node: Context, g: Builder) -> Tensor:
    """A transposed convolution in which each channel of a column reaches one tap."""
    x, image, size = node.operand(0), node.dims(1), node.ints(2)
    window, taps = explicit_window(node, size, image), math.prod(size)
    (batch, depth, _), counts = x.type.shape, window.positions(image)
    extra = fixed_shape(
        window.before[axis] + window.after[axis] - _padding_for(window, axis, image[axis], count)
        for axis, count in enumerate(counts)
    )
    is_tap = g.apply(Equal(), positions(g, taps, 0, 2), positions(g, taps, 1, 2))
    weights = g.reshape(g.cast(is_tap, x.type.dtype), (taps, 1, *size))
    columns = g.reshape(x, (batch * (depth // taps), taps, *counts))
    y = g.apply(ConvTranspose(window, extra), columns, weights)
    return g.reshape(y, (batch, depth // taps, *image))


@converts("AveragePool")
def average_pool(node: Context, g: Builder) -> Tensor:
    return averaged(node, g, node.operand(0))


def averaged(node: Context, g: Builder, x: Tensor) -> Tensor:
    """`x`, which has the shape of the node's operand, pooled as its attributes say."""
    stated, window = pool_windows(node)
    op = Pool("average", window)
    if node.flag("count_include_pad", False):
        overhangs = (upper(a - b) > 0 for a, b in zip(window.after, stated.after, strict=True))
        if max(window.dilations) > 1 and any(overhangs):
            raise UnsupportedError(
                "ONNX's tests and ONNX Runtime disagree on what a dilated window counts where "
                "ceil_mode takes it past the padding. Export it with explicit pads."
            )
        op = replace(op, counted_before=stated.before, counted_after=stated.after)
    return g.apply(op, x)


@converts("LpPool")
def lp_pool(node: Context, g: Builder) -> Tensor:
    p, window = node.integer("p"), pool_windows(node)[1]
    powers = g.apply(Pow(), g.apply(Abs(), g.widen(node.operand(0))), p)
    means = g.apply(Pool("average", window, False, window.before, window.after), powers)
    y = g.apply(Pow(), g.apply(Mul(), means, math.prod(window.size)), 1 / p)
    return g.cast(y, node.operand(0).type.dtype)


@converts("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    require(x.type.rank >= 2, "it needs a batch axis and a channel axis")
    axes = tuple(range(2, x.type.rank))
    if node.op_type != "GlobalLpPool":
        return g.apply(Reduce("max" if node.op_type == "GlobalMaxPool" else "mean", axes), x)
    p = node.integer("p")
    total = g.apply(Reduce("sum", axes), g.apply(Pow(), g.apply(Abs(), g.widen(x)), p))
    return g.cast(g.apply(Pow(), total, 1 / p), x.type.dtype)

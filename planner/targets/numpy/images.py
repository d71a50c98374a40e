"""Index arithmetic for the kernels that slide a window over NCHW or NHWC images."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ir.dims import Shape, fixed_shape
from ir.dtypes import Array
from ir.graph import Node
from ir.layout import reshaped_strides
from ir.ops.spatial import Window
from passes.target import Contract, any_strides
from planner.targets.numpy.narrow import SomeFactor, viewed
from planner.targets.numpy.products import Epilogue, ProductNode, is_matrix
from planner.targets.numpy.scratch import Block, NumpyType, Scratch, scratch_range


def channels_first(image: Array, channels_last: bool) -> Array:
    return image.transpose(0, -1, *range(1, image.ndim - 1)) if channels_last else image


def grouped(image: Array, groups: int, channels_last: bool) -> Array:
    """A view with the axes batch, group, channel, and then the spatial ones."""
    batch, channels, *spatial = (image := channels_first(image, channels_last)).shape
    return image.reshape((batch, groups, channels // groups, *spatial), copy=False)


def grouped_product(
    product: ProductNode, operands: Sequence[Array], out: Array, groups: int, channels_last: bool
) -> tuple[Array, Epilogue]:
    """A convolution's image and epilogue, with the axes of `grouped`."""
    x, out = (grouped(each, groups, channels_last) for each in (operands[0], out))
    epilogue = product.epilogue(operands, out, (1, *out.shape[1:3], *(1,) * (out.ndim - 3)))
    if epilogue.addend is not None:
        epilogue = replace(epilogue, addend=grouped(epilogue.addend, groups, channels_last))
    return x, epilogue


def take_grouped(room: Scratch, shape: Sequence[int], dtype: NumpyType, interleave: bool) -> Array:
    """Scratch with the axes of `grouped`. It stores the channel last if told to `interleave`."""
    if not interleave:
        return room.take(shape, dtype)
    stored = room.take((*shape[:2], *shape[3:], shape[2]), dtype)
    return stored.transpose(0, 1, -1, *range(2, stored.ndim - 1))


def by_tap(
    matrices: Array, channels: int, window: Window, channels_last: bool, spatial: Sequence[int]
) -> Array:
    """Grouped matrices whose rows are ordered as weights are: with axes for the channel and for
    each of the window's in place of the rows, and `spatial` in place of the columns."""
    depth = (*window.size, channels) if channels_last else (channels, *window.size)
    taps = matrices.reshape((*matrices.shape[:2], *depth, *spatial), copy=False)
    return np.moveaxis(taps, 2 + window.rank, 2) if channels_last else taps


def convolution_contract(node: Node, product: ProductNode, least: int, most: int) -> Contract:
    """For a kernel that can use any scratch between these."""
    return Contract(
        reads=(any_strides, filters_are_matrix, *(any_strides for _ in node.operands[2:])),
        writes=any_strides,
        in_place=product.in_place(node),
        interleaves=True,
        **scratch_range(node, least, most),
    )


def filters_are_matrix(shape: Shape, strides: Shape) -> bool:
    """Whether a convolution's weights are a matrix once all axes but the first are merged."""
    merged = (shape[0], math.prod(shape[1:]))
    merged_strides = reshaped_strides(shape, strides, merged, 1)
    return merged_strides is not None and is_matrix(merged, merged_strides)


def filter_matrices(weights: SomeFactor, groups: int) -> SomeFactor:
    """One matrix a group. Lowering has made this a view."""
    shape = (groups, weights.shape[0] // groups, math.prod(weights.shape[1:]))
    return viewed(weights, lambda array: array.reshape(shape))


def tap_ranges(
    window: Window, positions: Block, inside: Block
) -> Iterator[tuple[tuple[int, ...], Block, Block]]:
    """For each tap of the window: its index, and where it falls `inside` part of the image.

    That is given as slices of the window's `positions` and of the image part, each counted from
    its own start. Taps that only ever meet padding are left out.
    """
    axes = [
        list(_axis_taps(window, axis, *each))
        for axis, each in enumerate(zip(positions, inside, strict=True))
    ]
    for taps in product(*axes):
        index, at, image = zip(*taps, strict=True)
        yield index, at, image


def _axis_taps(
    window: Window, axis: int, positions: slice, inside: slice
) -> Iterator[tuple[int, slice, slice]]:
    stride = window.strides[axis]
    origin = positions.start * stride - fixed_shape(window.before)[axis] - inside.start
    for tap in range(window.size[axis]):
        at = origin + tap * window.dilations[axis]
        first = max(-(at // stride), 0)
        stop = min(-((at - inside.stop + inside.start) // stride), positions.stop - positions.start)
        if first < stop:
            image = slice(at + first * stride, at + (stop - 1) * stride + 1, stride)
            yield tap, slice(first, stop), image

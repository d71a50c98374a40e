"""Every product as convolutions of channels-last images, which is all that the library knows."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ir.dtypes import Array
from ir.op import Op
from ir.ops.spatial import Conv, ConvTranspose
from planner.targets.c.kernel import Fields
from planner.targets.c.kernels.images import (
    Axis,
    as_image,
    sliding_fields,
    strides_fields,
    window_axes,
)
from planner.targets.c.operands import Operand, merged, with_rank


@dataclass(frozen=True)
class Convolution:
    x: Operand
    weights: Operand
    """`[groups, filters, rows, columns, channels]`, with the filters and channels of one group."""
    y: Operand
    addend: Operand | None = None
    axes: tuple[Axis, Axis] = (Axis(), Axis())
    weight_batch: int = 0
    """The stride from one image's weights to the next one's."""

    def fields(self) -> Fields:
        """What the descriptors of all the convolution kernels have."""
        addend = {"addend": strides_fields(self.addend)} if self.addend else {}
        return {**sliding_fields(self.axes, self.x, self.y), **addend}

    def group_fields(self) -> Fields:
        groups, filters, _, _, channels = self.weights.shape
        return {"groups": groups, "channels": channels, "filters": filters, **self.fields()}


def convolutions(
    op: Op, x: Operand, weights: Operand, y: Operand, addend: Operand | None
) -> Iterator[Convolution]:
    """For a `Conv`, a `ConvTranspose`, or any kind of matrix product."""
    if not isinstance(op, Conv | ConvTranspose):
        yield from _matrix_products(x, weights, y, addend)
        return
    x, weights, y = (as_image(each, op.channels_last) for each in (x, weights, y))
    addend = addend and as_image(addend, op.channels_last)
    count, (stride, *strides) = weights.shape[0] // op.groups, weights.strides
    shape = (op.groups, count, *weights.shape[1:])
    steps = (count * stride, stride, *strides)
    grouped = Operand(weights.base, weights.dtype, shape, steps, weights.byte_offset)
    if isinstance(op, Conv):
        yield Convolution(x, grouped, y, addend, window_axes(op.window))
    else:
        yield from _phases(op, x, grouped.transposed((0, 4, 2, 3, 1)), y, addend)


def _phases(
    op: ConvTranspose, x: Operand, weights: Operand, y: Operand, addend: Operand | None
) -> Iterator[Convolution]:
    """The results that are a stride apart meet the same taps, in reverse."""
    each_axis = [
        _axis_phases(axis, y.shape[1 + i]) for i, axis in enumerate(window_axes(op.window))
    ]
    for (rows, row_taps, down), (columns, column_taps, across) in itertools.product(*each_axis):
        yield Convolution(
            x,
            weights.sliced(2, row_taps).sliced(3, column_taps),
            y.part(1, *rows).part(2, *columns),
            addend and addend.part(1, *rows).part(2, *columns),
            (down, across),
        )


def _axis_phases(axis: Axis, outputs: int) -> Iterator[tuple[tuple[int, int, int], range, Axis]]:
    """The start, count and step of each phase's results, its taps, and how those move."""
    size, stride, dilation, before = axis
    common = math.gcd(stride, dilation)
    for phase in range(min(stride, outputs)):
        met = [tap for tap in range(size) if (phase + before - tap * dilation) % stride == 0]
        last = met[-1] if met else -1
        taps = range(last, -1, -stride // common)
        padding = (last * dilation - phase - before) // stride if met else 0
        results = (phase, (outputs - phase + stride - 1) // stride, stride)
        yield results, taps, Axis(len(taps), 1, dilation // common, padding)


def _matrix_products(
    a: Operand, b: Operand, y: Operand, addend: Operand | None
) -> Iterator[Convolution]:
    """Each row of `a` is a pixel, and each column of `b` a filter."""
    *batch, rows, columns = y.shape
    depth = a.shape[-1]
    a, b = a.broadcast((*batch, rows, depth)), b.broadcast((*batch, b.shape[-2], columns))
    is_shared = not any(b.strides[:-2])
    tensors = [a, y, *([addend] if addend else [])]
    if is_shared:
        weights = b.transposed((None, len(batch) + 1, None, None, len(batch)))
        for x, part, *extra in with_rank(_merged_leading(tensors, 1), 4):
            yield Convolution(x, weights, part, extra[0] if extra else None)
        return
    for matrices, *images in with_rank(_merged_leading([b, *tensors], 2), 3):
        x, part, *extra = (each.transposed((0, None, 1, 2)) for each in images)
        weights = matrices.transposed((None, 2, None, None, 1))
        addend = extra[0] if extra else None
        yield Convolution(x, weights, part, addend, weight_batch=matrices.strides[0])


def _merged_leading(operands: list[Operand], kept: int) -> list[Operand]:
    """Merge all but the last `kept` axes, in which the operands may differ."""
    count = len(operands[0].shape) - kept
    heads = merged([each.transposed(range(count)) for each in operands])
    return [
        Operand(
            each.base,
            each.dtype,
            head.shape + each.shape[count:],
            head.strides + each.strides[count:],
            each.byte_offset,
        )
        for head, each in zip(heads, operands, strict=True)
    ]


def pack_blocks(weights: Array, block: int, run: int) -> Array:
    """`[group][block of filters][run of window positions][filter][run]`.

    The last block has only the filters that remain, and the last run is filled with zeros.
    """
    groups, filters, *window = weights.shape
    depth = math.prod(window)
    rows = weights.reshape(groups, filters, depth)
    if depth % run:
        rows = np.pad(rows, ((0, 0), (0, 0), (0, -depth % run)))
    runs, whole = rows.shape[2] // run, filters - filters % block
    blocks = rows[:, :whole].reshape(groups, whole // block, block, runs, run).swapaxes(2, 3)
    rest = rows[:, whole:].reshape(groups, filters - whole, runs, run).swapaxes(1, 2)
    packed = np.empty((groups, blocks[0].size + rest[0].size), weights.dtype)
    for part, each in zip(np.split(packed, [blocks[0].size], 1), (blocks, rest), strict=True):
        part.reshape(each.shape)[...] = each
    return packed


def pack_taps(weights: Array) -> Array:
    """`[tap][channel]`, for a depthwise convolution."""
    return np.moveaxis(weights, 0, -1)

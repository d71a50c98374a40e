"""Resizing, one block and one axis at a time, and RoiAlign, as two matrix products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import InputError, UnsupportedError
from ir.graph import Node
from ir.ops.sampling import Resize, RoiAlign
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import FLOAT32, FLOAT64, value_range, working_type
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    NumpyType,
    Scratch,
    block_shape,
    scratch_count,
    scratch_range,
    scratch_size,
    tiles,
)
from planner.targets.shared.resampling import ResizedAxis, Taps

# A block's tables of indices and weights are made on the heap, so they are kept this small.
_MOST_TABLE_ENTRIES = 1024


@dataclass(frozen=True)
class _Resizing:
    axes: dict[int, ResizedAxis]
    shape: tuple[int, ...]
    dtype: NumpyType
    """Of the work in scratch."""
    buffers: int

    def elements(self, block: Sequence[int]) -> int:
        """The most that a block holds at any stage."""
        return math.prod(
            max(count, self.axes[axis].span(count)) if axis in self.axes else count
            for axis, count in enumerate(block)
        )

    def need(self, block: Sequence[int]) -> int:
        return self.buffers * scratch_size(self.elements(block), self.dtype)

    def block(self, nbytes: int) -> tuple[int, ...]:
        longest = [
            min(dim, _MOST_TABLE_ENTRIES // self.axes[axis].tap_count) if axis in self.axes else dim
            for axis, dim in enumerate(self.shape)
        ]
        limit = nbytes // (self.buffers * self.dtype.itemsize)
        while self.need(block := block_shape(longest, limit)) > nbytes and limit > 1:
            limit = limit * 2 // 3
        return block

    def run(self, x: Array, out: Array, block: tuple[int, ...], scratch: Array) -> None:
        room = Scratch(scratch)
        buffers = [room.take(self.elements(block), self.dtype) for _ in range(self.buffers)]
        # The tables depend only on the resized axes, so those are the outer loop.
        outer = [block[axis] if axis in self.axes else dim for axis, dim in enumerate(self.shape)]
        for region in tiles(self.shape, outer):
            taps = {axis: each.taps(region[axis], self.dtype) for axis, each in self.axes.items()}
            windows = (taps[a].window if a in taps else slice(None) for a in range(len(block)))
            source, target = x[*windows], out[region]
            for part in tiles(target.shape, block):
                whole = (slice(None) if axis in taps else each for axis, each in enumerate(part))
                self._resample(source[*whole], target[part], taps, buffers)

    def _resample(self, x: Array, out: Array, taps: dict[int, Taps], buffers: list[Array]) -> None:
        values = _shaped(buffers[0], x.shape)
        values[...] = x
        # The innermost axis is the slowest to index, so it goes while there is least to index.
        for turn, axis in enumerate(sorted(taps, reverse=out.size > x.size)):
            _, indices, weights, _ = taps[axis]
            shape = (*values.shape[:axis], out.shape[axis], *values.shape[axis + 1 :])
            total = values.take(indices[0], axis, _shaped(buffers[1 - turn % 2], shape), "clip")
            if weights is not None:
                weights = weights.reshape(*weights.shape, *(1,) * (x.ndim - axis - 1))
                total *= weights[0]
                term = _shaped(buffers[2], shape)
                for index, weight in zip(indices[1:], weights[1:], strict=True):
                    total += np.multiply(values.take(index, axis, term, "clip"), weight, term)
            values = total
        for axis, each in taps.items():
            if each.outside is not None:
                values.swapaxes(0, axis)[each.outside] = self.axes[axis].op.extrapolation
        if out.dtype.kind in "iu" and values.dtype.kind == "f":
            np.rint(values, values).clip(*value_range(out.dtype), out=values)
        out[...] = values


def _shaped(buffer: Array, shape: tuple[int, ...]) -> Array:
    return buffer[: math.prod(shape)].reshape(shape)


@kernel(Resize)
def resize_kernel(node: Node) -> Kernel:
    op, x = node.op, node.operands[0].type
    assert isinstance(op, Resize)
    dtype, shape = working_type(x.dtype), node.results[0].type.static_shape
    if dtype.kind not in "fiub" or not shape:
        raise UnsupportedError(f"no kernel resizes {x}")
    if op.mode != "nearest" and dtype.kind != "f":
        dtype = FLOAT32 if dtype.itemsize < 4 else FLOAT64
    axes = {
        axis: ResizedAxis(op, entry, x.static_shape[axis], shape[axis])
        for entry, axis in enumerate(op.axes)
    }
    resizing = _Resizing(axes, shape, dtype, 2 if op.mode == "nearest" else 3)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        yield partial(resizing.run, operands[0], results[0], resizing.block(scratch.size), scratch)

    scratch_needs = scratch_range(
        node, resizing.need((1,) * x.rank), min(resizing.need(shape), CACHE_BYTES)
    )
    contract = Contract(any_strides, any_strides, **scratch_needs)
    return Kernel(contract, binder(work))


_MOST_SAMPLES = 1 << 12


@kernel(RoiAlign)
def _roi_align(node: Node) -> Kernel:
    op, x, label = node.op, node.operands[0].type, node.label
    assert isinstance(op, RoiAlign)
    batch, channels, height, width = x.static_shape
    if x.dtype not in (DType.FLOAT32, DType.FLOAT64) or not height * width:
        raise UnsupportedError(f"no kernel pools regions of {x}")
    (rows, columns), number = op.size, x.dtype.numpy

    def align(images: Array, regions: Array, indices: Array, out: Array, scratch: Array) -> None:
        room = Scratch(scratch)
        down, across = room.take((rows, height), number), room.take((columns, width), number)
        for region, index, result in zip(regions, indices, out, strict=True):
            if not 0 <= index < batch:
                raise InputError(f"{label} has no image {index}. Feed indices below {batch}.")
            left, top, right, bottom = region * op.scale - op.half_pixel / 2
            ys, xs = _weigh(op, label, top, bottom, down), _weigh(op, label, left, right, across)
            _pool(images[index, :, ys, xs], down[:, ys], across[:, xs], result, room.rest)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        yield partial(align, operands[0], operands[1], operands[2], results[0], scratch)

    weights = scratch_size(rows * height, number) + scratch_size(columns * width, number)
    scratch_needs = scratch_range(
        node,
        weights + scratch_size(rows * width, number),
        weights + min(scratch_size(channels * rows * width, number), CACHE_BYTES),
    )
    return Kernel(Contract(**scratch_needs), binder(work))


def _weigh(op: RoiAlign, label: str, start: float, end: float, weights: Array) -> slice:
    """Fill in each pixel's share of each bin, and give the pixels that can have one."""
    bins, dim = weights.shape
    size = (end - start if op.half_pixel else max(end - start, 1)) / bins
    if not abs(size) + op.samples < _MOST_SAMPLES:
        raise InputError(f"{label} has a bin of {size} pixels. Feed regions near the image.")
    count, each = op.samples or math.ceil(size), np.arange(bins)
    weights.fill(0)
    for sample in range(count):
        at = start + (each + (sample + 0.5) / count) * size
        share = ((at >= -1) & (at <= dim)) / count
        fraction, low = np.modf(at.clip(0, dim - 1))
        weights[each, low.astype(int)] += share * (1 - fraction)
        weights[each, np.minimum(low.astype(int) + 1, dim - 1)] += share * fraction
    first, last = sorted(int(min(max(at, 0), dim - 1)) for at in (start, start + size * bins))
    return slice(first, last + 2)


def _pool(image: Array, down: Array, across: Array, out: Array, scratch: Array) -> None:
    shape = (len(down), len(across.T))
    step = scratch_count(scratch.size, out.dtype) // math.prod(shape)
    for start in range(0, len(image), step):
        part = image[start : start + step]
        rows = np.matmul(down, part, out=Scratch(scratch).take((len(part), *shape), out.dtype))
        np.matmul(rows, across.T, out=out[start : start + step])

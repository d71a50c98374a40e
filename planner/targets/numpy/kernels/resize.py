"""Resizing, one block of the result at a time, and one axis at a time within it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.resize import Resize
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import FLOAT32, FLOAT64, value_range, working_type
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    NumpyType,
    Scratch,
    block_shape,
    scratch_range,
    scratch_size,
    tiles,
)

# A block's tables of indices and weights are made on the heap, so they are kept this small.
_MOST_TABLE_ENTRIES = 1024
# Positions that are whole or halves on paper must round as such, despite floating point.
_POSITION_DIGITS = 9


class _Taps(NamedTuple):
    """What some positions of one axis of the result read: a row of each table for each tap."""

    window: slice
    indices: Array
    """Counted from the start of the window."""
    weights: Array | None
    outside: Array | None
    """The positions that take the extrapolation value."""


@dataclass(frozen=True)
class _Axis:
    op: Resize
    entry: int
    """Its place in the operator's lists."""
    old: int
    new: int

    @property
    def scale(self) -> float:
        return self.op.scales[self.entry] if self.op.scales else max(self.new, 1) / max(self.old, 1)

    @property
    def line(self) -> tuple[float, float]:
        """Position `i` of the result is at `i * slope + offset` in the operand."""
        step, last = 1 / self.scale, self.old - 1
        match self.op.coordinates:
            case "asymmetric":
                return step, 0
            case "tf_half_pixel_for_nn":
                return step, step / 2
            case "align_corners":
                return last / max(self.new - 1, 1), 0
            case "pytorch_half_pixel" if self.new == 1:
                return 0, 0
            case "half_pixel_symmetric":
                return step, (self.old - self.new * step + step - 1) / 2
            case "tf_crop_and_resize":
                start, end = self.op.region[self.entry]
                if self.new == 1:
                    return 0, (start + end) * last / 2
                return (end - start) * last / (self.new - 1), start * last
        return step, (step - 1) / 2

    @property
    def sharpness(self) -> float:
        return min(self.scale, 1) if self.op.antialias else 1

    @property
    def tap_count(self) -> int:
        if self.op.mode == "nearest":
            return 1
        return 2 * math.ceil((1 if self.op.mode == "linear" else 2) / self.sharpness)

    def span(self, count: int) -> int:
        """The most elements that this many positions read."""
        return min(math.ceil((count - 1) * abs(self.line[0])) + self.tap_count + 1, self.old)

    def taps(self, part: slice, dtype: NumpyType) -> _Taps:
        slope, offset = self.line
        at = np.round(
            np.arange(part.start, part.stop, dtype=float) * slope + offset, _POSITION_DIGITS
        )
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
        return _Taps(slice(first, int(indices.max()) + 1), indices - first, weights, outside)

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


@dataclass(frozen=True)
class _Resizing:
    axes: dict[int, _Axis]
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

    def _resample(self, x: Array, out: Array, taps: dict[int, _Taps], buffers: list[Array]) -> None:
        values = _shaped(buffers[0], x.shape)
        values[...] = x
        # The innermost axis is the slowest to index, so it goes while there is least to index.
        for turn, axis in enumerate(sorted(taps, reverse=out.size > x.size)):
            _, indices, weights, _ = taps[axis]
            shape = (*values.shape[:axis], out.shape[axis], *values.shape[axis + 1 :])
            total = values.take(indices[0], axis, _shaped(buffers[1 - turn % 2], shape), "clip")
            if weights is not None:
                weights = weights[..., *(None,) * (x.ndim - axis - 1)]
                total *= weights[0]
                term = _shaped(buffers[2], shape)
                for index, weight in zip(indices[1:], weights[1:], strict=True):
                    total += np.multiply(values.take(index, axis, term, "clip"), weight, term)
            values = total
        for axis, each in taps.items():
            if each.outside is not None:
                values[*(slice(None),) * axis, each.outside] = self.axes[axis].op.extrapolation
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
        axis: _Axis(op, entry, x.static_shape[axis], shape[axis])
        for entry, axis in enumerate(op.axes)
    }
    resizing = _Resizing(axes, shape, dtype, 2 if op.mode == "nearest" else 3)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        yield partial(resizing.run, operands[0], results[0], resizing.block(scratch.size), scratch)

    least, wanted = scratch_range(
        node, resizing.need((1,) * x.rank), min(resizing.need(shape), CACHE_BYTES)
    )
    contract = Contract(any_strides, any_strides, scratch_bytes=least, wanted_scratch_bytes=wanted)
    return Kernel(contract, binder(work))

"""Pooling, one tap of the window at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product

import numpy as np

from ir.dims import fixed_shape
from ir.dtypes import Array, DType
from ir.graph import Node
from ir.op import element_count
from ir.ops.spatial import Pool
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import formula_for
from planner.targets.numpy.images import channels_first, tap_ranges
from planner.targets.numpy.kernel import Kernel, kernel, shared
from planner.targets.numpy.kernels.reduction import Combining
from planner.targets.numpy.products import Epilogue
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    Block,
    NumpyType,
    Scratch,
    blocks,
    scratch_count,
    scratch_range,
    scratch_size,
)
from planner.targets.numpy.strided import TEMPORARY_BYTES, Formula, copy_calls


@kernel(Pool)
@shared
def pool_kernel(node: Node) -> Kernel:
    op, result = node.op, node.results[0].type
    assert isinstance(op, Pool)
    combining = Combining.of(op.reduction, result.dtype)
    wide = combining.wide
    activation = formula_for(op.activation, DType.of(wide)) if op.activation else None
    staged = (wide,) if wide != result.dtype.numpy else ()
    pool = _Pooling(op, *combining, activation, staged + (activation.spare if activation else ()))
    most = min(scratch_size(element_count(result), *pool.scratch_types), CACHE_BYTES)
    scratch_needs = scratch_range(node, scratch_size(1, *pool.scratch_types), most)
    contract = Contract(any_strides, any_strides, interleaves=True, **scratch_needs)
    return Kernel(contract, binder(pool.work))


@dataclass(frozen=True, slots=True)
class _Pooling:
    op: Pool
    wide: NumpyType
    ufunc: np.ufunc
    identity: object
    activation: Formula | None
    scratch_types: tuple[NumpyType, ...]

    def work(self, operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        x, out = (channels_first(each, self.op.channels_last) for each in (*operands, *results))
        limit = out.size
        if np.may_share_memory(x, out):
            limit = TEMPORARY_BYTES // self.wide.itemsize
        if self.scratch_types:
            limit = min(limit, scratch_count(scratch.size, *self.scratch_types))
        epilogue = Epilogue(out, activation=self.activation)
        for block in blocks(out.shape, limit):
            room = Scratch(scratch)
            sums = out[block] if out.dtype == self.wide else room.take(out[block].shape, self.wide)
            is_global = math.prod(sums.shape[2:]) * 4 <= math.prod(self.op.window.size)
            combine = self._by_position if is_global else self._by_tap
            yield from combine(x[block[:2]], block[2:], sums)
            if self.op.reduction == "average":
                yield from self._division_calls(x.shape[2:], block[2:], sums)
            yield from epilogue.calls(sums if out.dtype != self.wide else None, block, room.rest)

    def _by_tap(self, x: Array, positions: Block, sums: Array) -> Calls:
        ufunc, identity = self.ufunc, self.identity
        image = tuple(slice(0, dim) for dim in x.shape[2:])
        is_started = False
        for _, at, falls in tap_ranges(self.op.window, positions, image):
            part, source = sums[:, :, *at], x[:, :, *falls]
            if not is_started and part.shape == sums.shape:
                yield from copy_calls(source, part)
            else:
                if not is_started:
                    yield partial(sums.fill, identity)
                yield partial(ufunc, part, source, out=part)
            is_started = True
        if not is_started:
            yield partial(sums.fill, identity)

    def _by_position(self, x: Array, positions: Block, sums: Array) -> Calls:
        ufunc, identity = self.ufunc, self.identity
        axes = tuple(range(2, x.ndim))
        for index in np.ndindex(sums.shape[2:]):
            taps = (
                self._taps(axis, at.start + offset, 0, x.shape[2 + axis])
                for axis, (at, offset) in enumerate(zip(positions, index, strict=True))
            )
            window = x[:, :, *(slice(r.start, r.stop, r.step) if r else slice(0) for r in taps)]
            out = sums[:, :, *index]
            yield partial(ufunc.reduce, window, axes, self.wide, out, initial=identity)

    def _taps(self, axis: int, position: int, low: int, high: int) -> range:
        """The image positions from `low` to `high` that the window at `position` meets."""
        window = self.op.window
        step = window.dilations[axis]
        first = position * window.strides[axis] - fixed_shape(window.before)[axis]
        stop = min(first + window.reach(axis), high)
        return range(first - min((first - low) // step, 0) * step, stop, step)

    def _division_calls(self, image: Sequence[int], positions: Block, sums: Array) -> Calls:
        runs = (list(self._counts(axis, image[axis], at)) for axis, at in enumerate(positions))
        for region in product(*runs):
            part = sums[:, :, *(at for at, _ in region)]
            yield partial(np.divide, part, max(math.prod(count for _, count in region), 1), part)

    def _counts(self, axis: int, dim: int, positions: slice) -> Iterator[tuple[slice, int]]:
        """Runs of positions whose windows count equally many elements along one axis."""
        op = self.op
        before, after = (
            fixed_shape(each)[axis] if each else 0 for each in (op.counted_before, op.counted_after)
        )
        each = range(positions.start, positions.stop)
        start = 0
        for count, run in groupby(len(self._taps(axis, at, -before, dim + after)) for at in each):
            stop = start + sum(1 for _ in run)
            yield slice(start, stop), count
            start = stop

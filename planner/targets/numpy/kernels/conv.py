"""Convolution, as a matrix product with the windows of one block of the result at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ir.dims import fixed_shape
from ir.dtypes import Array
from ir.graph import Node
from ir.ops.spatial import Conv, split_image
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.images import (
    filter_matrices,
    filters_are_matrix,
    grouped,
    take_grouped,
    tap_ranges,
)
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.products import (
    Finish,
    ProductNode,
    holds_matrices,
    matmul_calls,
    product_bytes,
    product_calls,
)
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    Block,
    Scratch,
    extents,
    largest_block,
    scratch_range,
    scratch_size,
    tiles,
)
from planner.targets.numpy.strided import copy_calls, indexed, try_reshape

# BLAS repacks the weights for every block, so blocks should have this many positions.
_EFFICIENT_POSITIONS = 512
# With more filters than this in a group, surplus positions cost more than they save.
_MOST_FILTERS_WITH_SURPLUS = 128


@kernel(Conv)
def _conv(node: Node) -> Kernel:
    conv = _Convolution.of(node)
    least, wanted = scratch_range(node, conv.least_bytes, conv.useful_bytes)
    contract = Contract(
        reads=(any_strides, filters_are_matrix, *(any_strides for _ in node.operands[2:])),
        writes=any_strides,
        in_place=conv.product.in_place(node),
        interleaves=True,
        scratch_bytes=least,
        wanted_scratch_bytes=wanted,
    )
    return Kernel(contract, binder(conv.work))


@dataclass(frozen=True, slots=True)
class _Convolution:
    """A block is a range of batches, of groups and of positions, with all of a group's filters."""

    op: Conv
    product: ProductNode
    shape: tuple[int, ...]
    """What is cut into blocks: the batch, the groups and the result's spatial axes."""
    channels: int
    filters: int
    """Both are per group."""
    depth: int
    interleaved: bool
    """Scratch holds the channel last."""
    has_surplus: bool
    """Windows are taken at every position of the padded rows, though the last few are of no use.
    Each tap is then one long copy, and not one for each row."""

    @staticmethod
    def of(node: Node) -> "_Convolution":
        op = node.op
        assert isinstance(op, Conv)
        batch, _, positions = split_image(node.results[0].type.shape, op.channels_last)
        filters, channels, _ = split_image(node.operands[1].type.shape, op.channels_last)
        filters, channels = fixed_shape((filters // op.groups, channels))
        taps = math.prod(op.window.size)
        interleaved = op.channels_last and channels > 1
        has_surplus = (
            not interleaved
            and op.window.rank > 1
            and op.window.strides[-2:] == (1, 1)
            and filters <= _MOST_FILTERS_WITH_SURPLUS
            and op.window.reach(-1) - 1 <= fixed_shape(positions)[-1]
        )
        shape = fixed_shape((batch, op.groups, *positions))
        product = ProductNode.of(node)
        return _Convolution(
            op, product, shape, channels, filters, channels * taps, interleaved, has_surplus
        )

    @property
    def least_bytes(self) -> int:
        pointwise = product_bytes(self.product, self.depth, 1, 1)
        return max(self.need((1,) * len(self.shape)), pointwise)

    @property
    def useful_bytes(self) -> int:
        per_position = (self.depth + self.filters) * self.product.wide.itemsize
        return min(self.need(self.shape), max(CACHE_BYTES, per_position * _EFFICIENT_POSITIONS))

    def _box(self, positions: Sequence[int]) -> list[int]:
        """The size of the padded image part that these positions read."""
        window = self.op.window
        return [(n - 1) * window.strides[a] + window.reach(a) for a, n in enumerate(positions)]

    def need(self, block: Sequence[int]) -> int:
        """The scratch for a block of this shape."""
        images, positions = block[0] * block[1], [max(n, 1) for n in block[2:]]
        box = self._box(positions)
        count = math.prod(positions[:-1]) * (box[-1] if self.has_surplus else positions[-1])
        wide, sums = self.product.wide, images * self.filters * count
        padded = images * self.channels * math.prod(box) + 2 * box[-1]
        # The padded image and the windows are finished with by the time of the activation.
        gathered = (
            scratch_size(padded if self.depth > self.channels else 0, wide)
            + scratch_size(images * self.depth * count, wide)
            + self.product.widening_bytes(self.depth, min(count, self.filters, 64))
        )
        return scratch_size(sums, wide) + max(gathered, self.product.spare_bytes(sums))

    def work(self, operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        op = self.op
        view = partial(grouped, groups=op.groups, channels_last=op.channels_last)
        x, out, weights = (
            view(operands[0]),
            view(results[0]),
            filter_matrices(operands[1], op.groups),
        )
        channels = (1, op.groups, self.filters, *(1,) * op.window.rank)
        finish = self.product.finish(operands, out, channels)
        if finish.addend is not None:
            finish = replace(finish, addend=view(finish.addend))
        if self._is_pointwise(x):
            columns, flat = _as_matrices(x), _flattened(finish)
            if columns is not None and flat is not None:
                yield from product_calls(weights, columns, flat, self.product.wide, scratch)
                return
        block = largest_block(self.shape, self.need, scratch.size)
        for each in tiles(self.shape, block):
            yield from self._block_calls(x[each[:2]], weights[each[1]], finish, each, scratch)

    def _is_pointwise(self, x: Array) -> bool:
        window = self.op.window
        is_plain = max(window.size + window.strides) == 1
        return is_plain and x.shape[3:] == self.shape[2:]

    def _block_calls(
        self, x: Array, weights: Array, finish: Finish, block: Block, scratch: Array
    ) -> Calls:
        positions = extents(block[2:])
        outside, inside = self._overlap(x, block[2:])
        box = self._box(positions)
        if self.has_surplus:
            # The padding at the end of one row can be that at the start of the next.
            shared = min(inside[-1].start, box[-1] - inside[-1].stop)
            box[-1] = max(box[-1] - shared, positions[-1])
            positions = (*positions[:-1], box[-1])
        room = Scratch(scratch)
        take = partial(take_grouped, room, dtype=self.product.wide, interleave=self.interleaved)
        sums = take((*x.shape[:2], self.filters, *positions))
        spare = room.rest
        columns = take((*x.shape[:2], self.depth, *positions))
        if self.depth > self.channels:
            yield from self._window_calls(indexed(x, ..., *outside), inside, box, columns, room)
        else:
            yield from self._sample_calls(x, block[2:], columns)
        whole = (*block[:2], slice(None), *block[2:])
        out = finish.out[whole]
        if out.shape == sums.shape and out.dtype == sums.dtype and not finish.keeps_out:
            sums = sums if _as_matrices(out) is None else out
        merged = (*x.shape[:2], -1, math.prod(positions))
        yield from matmul_calls(
            weights,
            columns.reshape((*merged[:2], self.depth, merged[3]), copy=False),
            sums.reshape(merged, copy=False),
            room.rest,
        )
        yield from finish.calls(sums, whole, spare)

    def _overlap(self, x: Array, positions: Block) -> tuple[list[slice], list[slice]]:
        """Where the image meets the box that these positions read: in the image, and in the box."""
        window = self.op.window
        outside, inside = [], []
        axes = zip(
            positions, self._box(extents(positions)), fixed_shape(window.before), strict=True
        )
        for axis, (at, size, before) in enumerate(axes):
            origin = at.start * window.strides[axis] - before
            start = min(max(-origin, 0), size)
            stop = max(min(x.shape[3 + axis] - origin, size), start)
            inside.append(slice(start, stop))
            outside.append(slice(origin + start, origin + stop))
        return outside, inside

    def _window_calls(
        self, x: Array, inside: list[slice], box: list[int], columns: Array, room: Scratch
    ) -> Calls:
        """Fill `columns` with every tap of every window, by way of a padded copy of `x`."""
        window = self.op.window
        shape = (*x.shape[:3], *box)
        # Surplus windows, and those that share padding, run on past the last row.
        flat = room.take(math.prod(shape) + window.reach(-1), columns.dtype)
        padded = take_grouped(Scratch(flat.view(np.uint8)), shape, flat.dtype, self.interleaved)
        if x.shape != shape or self.has_surplus:
            yield partial(flat.view(np.uint8).fill, 0)
        yield from copy_calls(x, indexed(padded, ..., *inside))
        (*images, channel), steps = padded.strides[:3], padded.strides[3:]
        taps = [step * n for step, n in zip(steps, window.dilations, strict=True)]
        moves = [step * n for step, n in zip(steps, window.strides, strict=True)]
        if self.op.channels_last:
            sizes, strides = (*window.size, self.channels), (*taps, channel)
        else:
            sizes, strides = (self.channels, *window.size), (channel, *taps)
        shape = (*x.shape[:2], *sizes, *columns.shape[3:])
        windows: Array = np.ndarray(shape, flat.dtype, flat, 0, (*images, *strides, *moves))
        yield partial(columns.reshape(shape, copy=False).__setitem__, ..., windows)

    def _sample_calls(self, x: Array, positions: Block, columns: Array) -> Calls:
        """Fill `columns` for a window of one tap, which needs no padded copy."""
        image = tuple(slice(0, dim) for dim in x.shape[3:])
        met = next(tap_ranges(self.op.window, positions, image), None)
        if met is None or extents(met[1]) != columns.shape[3:]:
            yield partial(columns.fill, 0)
        if met is not None:
            yield from copy_calls(indexed(x, ..., *met[2]), indexed(columns, ..., *met[1]))


def _merged(image: Array) -> Array | None:
    return try_reshape(image, (*image.shape[:3], math.prod(image.shape[3:])))


def _as_matrices(image: Array) -> Array | None:
    """A grouped image as matrices of channels by positions, if BLAS can use it so."""
    merged = _merged(image)
    return merged if merged is not None and holds_matrices(merged) else None


def _flattened(finish: Finish) -> Finish | None:
    """The epilogue with one spatial axis, if its arrays allow that."""
    out = _as_matrices(finish.out)
    scale, bias, addend = (
        None if each is None else _merged(each)
        for each in (finish.scale, finish.bias, finish.addend)
    )
    if out is None or (addend is None and finish.addend is not None):
        return None
    return Finish(out, scale, bias, addend, finish.activation)

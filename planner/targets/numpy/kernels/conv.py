"""Convolution, as a matrix product with the windows of one block of the result at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ir.dims import fixed, fixed_shape
from ir.dtypes import Array
from ir.graph import Node
from ir.ops.spatial import Conv, split_image
from planner.targets.numpy.calls import Calls, planning_binder
from planner.targets.numpy.images import (
    by_tap,
    convolution_contract,
    filter_matrices,
    grouped_product,
    take_grouped,
    tap_ranges,
)
from planner.targets.numpy.kernel import Kernel, Thunk, kernel, shared
from planner.targets.numpy.narrow import Factor
from planner.targets.numpy.products import (
    Epilogue,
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
    largest_block,
    scratch_size,
    tiles,
)
from planner.targets.numpy.strided import assign, indexed, try_reshape

# BLAS repacks the weights for every block, so blocks should have this many positions.
_EFFICIENT_POSITIONS = 1280
# With more filters than this in a group, surplus positions cost more than they save.
_MOST_FILTERS_WITH_SURPLUS = 128
_GROUPS_IN_A_LINE = 16
# A dilated window that spans more than this many elements for each tap is gathered tap by tap.
_MOST_SPAN_PER_TAP = 4


@kernel(Conv)
@shared
def _conv(node: Node) -> Kernel:
    conv = _Convolution.of(node)
    contract = convolution_contract(node, conv.product, conv.least_bytes, conv.useful_bytes)
    return Kernel(contract, planning_binder(conv.plan))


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
    is_sparse: bool
    """The window's taps are far apart, so a padded copy of all that it spans would be waste."""

    @staticmethod
    def of(node: Node) -> "_Convolution":
        op = node.op
        assert isinstance(op, Conv)
        batch, _, positions = split_image(node.results[0].type.shape, op.channels_last)
        filters, channels, _ = split_image(node.operands[1].type.shape, op.channels_last)
        filters, channels = fixed_shape((filters // op.groups, channels))
        taps = math.prod(op.window.size)
        interleaved = op.channels_last and channels > 1
        span = math.prod(map(op.window.reach, range(op.window.rank)))
        is_sparse = span > _MOST_SPAN_PER_TAP * taps
        has_surplus = (
            not (interleaved or is_sparse)
            and op.window.rank > 1
            and op.window.size[-1] > 1
            and op.window.strides[-2:] == (1, 1)
            and filters <= _MOST_FILTERS_WITH_SURPLUS
            and op.window.reach(-1) - 1 <= fixed_shape(positions)[-1]
        )
        shape = fixed_shape((batch, op.groups, *positions))
        product, depth = ProductNode.of(node), channels * taps
        return _Convolution(
            op, product, shape, channels, filters, depth, interleaved, has_surplus, is_sparse
        )

    @property
    def is_direct(self) -> bool:
        """Whether the image is copied straight into the columns, with no padded copy between."""
        return self.is_sparse or max(self.op.window.size) == 1

    @property
    def least_bytes(self) -> int:
        pointwise = product_bytes(self.product, self.depth, 1, 1)
        return max(self.need((1,) * len(self.shape)), pointwise)

    @property
    def useful_bytes(self) -> int:
        per_position = (self.depth + self.filters) * self.product.wide.itemsize
        efficient = max(2 * CACHE_BYTES, per_position * _EFFICIENT_POSITIONS)
        return min(self.need(self.shape), efficient)

    def box(self, positions: Sequence[int]) -> list[int]:
        """The size of the padded image part that these positions read."""
        window = self.op.window
        return [(n - 1) * window.strides[a] + window.reach(a) for a, n in enumerate(positions)]

    def need(self, block: Sequence[int]) -> int:
        """The scratch for a block of this shape."""
        images, positions = block[0] * block[1], [max(n, 1) for n in block[2:]]
        box = self.box(positions)
        count = math.prod(positions[:-1]) * (box[-1] if self.has_surplus else positions[-1])
        wide, sums = self.product.wide, images * self.filters * count
        padded = images * self.channels * math.prod(box)
        # The padded image and the windows are finished with by the time of the activation.
        gathered = (
            scratch_size(0 if self.is_direct else padded, wide)
            + scratch_size(0 if self.is_direct else self.op.window.reach(-1), wide)
            + scratch_size(images * self.depth * count, wide)
            + self.product.widening_bytes(self.depth, min(count, block[1] * self.filters, 64))
        )
        return scratch_size(sums, wide) + max(gathered, self.product.spare_bytes(sums))

    def largest_block(self, nbytes: int) -> tuple[int, ...]:
        batch, groups, *positions = self.shape
        # Where groups share cache lines, a block that took one would read the whole image.
        bundle = min(groups, _GROUPS_IN_A_LINE) if self.op.channels_last else 1
        if self.need((1, bundle, *(1,) * (len(positions) - 1), positions[-1])) > nbytes:
            bundle = 1

        def unbundled(block: Sequence[int]) -> tuple[int, ...]:
            return (block[0], min(block[1] * bundle, groups), *block[2:])

        bundles = (batch, -(-groups // bundle), *positions)
        return unbundled(largest_block(bundles, lambda each: self.need(unbundled(each)), nbytes))

    def plan(
        self, operands: Sequence[Array], results: Sequence[Array], scratch: Array
    ) -> Callable[[], Calls]:
        op = self.op
        x, epilogue = grouped_product(
            self.product, operands, results[0], op.groups, op.channels_last
        )
        weights = filter_matrices(self.product.weights(operands, 0), op.groups)
        if max(op.window.size + op.window.strides) == 1 and x.shape[3:] == self.shape[2:]:
            columns, flat = _as_matrices(x), _flattened(epilogue)
            if columns is not None and flat is not None:
                return partial(product_calls, weights, columns, flat, self.product.wide, scratch)
        return _BoundConvolution(self, x, weights, epilogue, scratch).calls


class _Reading(NamedTuple):
    """Where a range of positions reads one axis of the image."""

    positions: slice
    image: slice
    form: tuple[int, int, int]
    """How many positions there are, and where the image starts and stops in the padded copy."""


class _Views(NamedTuple):
    """The views of scratch that serve every block of one form."""

    clear: Thunk | None
    image: Array
    """Where the block's part of the image is copied to."""
    gather: Thunk | None
    columns: Array
    sums: Array
    wanted: Array
    """The sums without their surplus."""
    matrices: Array
    """The sums, with one spatial axis."""
    widening: Array
    spare: Array


class _BoundConvolution:
    """A convolution on its arrays. Most blocks are alike, so each costs little to describe."""

    def __init__(
        self, conv: _Convolution, x: Array, weights: Factor, epilogue: Epilogue, scratch: Array
    ) -> None:
        self._conv, self._x, self._weights = conv, x, weights
        self._epilogue, self._scratch = epilogue, scratch
        self._block = conv.largest_block(scratch.size)
        self._views: dict[object, _Views] = {}
        is_free = epilogue.out.dtype == conv.product.wide and not epilogue.keeps_out
        self._may_write_out = is_free and not conv.has_surplus
        # Narrow weights are widened strip by strip, which takes too many calls to keep.
        self._shares_calls = (
            conv.has_surplus and epilogue.addend is None and weights.dtype == conv.product.wide
        )

    def calls(self) -> Calls:
        activation = self._epilogue.activation
        spoils_padding = activation is not None and bool(activation.spare)
        previous = None
        for images in tiles(self._conv.shape[:2], self._block[:2]):
            x = self._x[images]
            shared: dict[object, list[Thunk]] = {}
            for spans in self._spans(0):
                positions, parts, forms = zip(*spans, strict=True)
                key = x.shape[:2], forms
                views = self._views.get(key) or self._views.setdefault(key, self._make_views(*key))
                if views.clear and (views is not previous or spoils_padding):
                    yield views.clear
                previous = views
                if self._conv.is_sparse:
                    yield from _tap_calls(self._conv.op, x, positions, views.image)
                else:
                    yield partial(assign, indexed(x, ..., *parts), views.image)
                block = (*images, slice(None), *positions)
                if self._shares_calls:
                    # All else happens in scratch, so one set of calls serves many blocks.
                    yield from shared.get(key) or shared.setdefault(
                        key, self._scratch_calls(views, block)
                    )
                    yield partial(assign, views.wanted, self._epilogue.out[block])
                else:
                    yield from self._finishing_calls(views, block)

    def _scratch_calls(self, views: _Views, block: Block) -> list[Thunk]:
        epilogue = self._epilogue.within(views.sums, block)
        return [
            *self._product_calls(views, block, views.matrices),
            *epilogue.calls(None, (slice(None),) * len(block), views.spare),
        ]

    def _product_calls(self, views: _Views, block: Block, sums: Array) -> Calls:
        if views.gather:
            yield views.gather
        yield from matmul_calls(self._weights[block[1]], views.columns, sums, views.widening)

    def _finishing_calls(self, views: _Views, block: Block) -> Calls:
        out = _as_matrices(self._epilogue.out[block]) if self._may_write_out else None
        yield from self._product_calls(views, block, views.matrices if out is None else out)
        yield from self._epilogue.calls(views.sums if out is None else None, block, views.spare)

    def _spans(self, axis: int) -> Iterator[tuple[_Reading, ...]]:
        window = self._conv.op.window
        if axis == window.rank:
            yield ()
            return
        dim, step = self._conv.shape[2 + axis], self._block[2 + axis]
        for first in range(0, dim, step):
            span = self._span(axis, slice(first, min(first + step, dim)))
            for inner in self._spans(axis + 1):
                yield (span, *inner)

    def _span(self, axis: int, positions: slice) -> _Reading:
        window = self._conv.op.window
        count, stride = positions.stop - positions.start, window.strides[axis]
        if self._conv.is_sparse:
            return _Reading(positions, slice(None), (count, 0, count))
        origin = positions.start * stride - fixed(window.before[axis])
        # With one tap, the copy skips what the stride steps over, and is itself the columns.
        skip, size = (
            (stride, count)
            if self._conv.is_direct
            else (1, (count - 1) * stride + window.reach(axis))
        )
        start = min(max(-(origin // skip), 0), size)
        stop = max(min(-((origin - self._x.shape[3 + axis]) // skip), size), start)
        image = slice(origin + start * skip, origin + stop * skip, skip)
        return _Reading(positions, image, (count, start, stop))

    def _make_views(self, images: tuple[int, ...], forms: Sequence[tuple[int, int, int]]) -> _Views:
        conv = self._conv
        positions = [count for count, _, _ in forms]
        box = positions if conv.is_direct else conv.box(positions)
        if conv.has_surplus:
            # The padding at the end of one row can be that at the start of the next.
            count, start, stop = forms[-1]
            positions[-1] = box[-1] = max(box[-1] - min(start, box[-1] - stop), count)
        room = Scratch(self._scratch)
        take = partial(take_grouped, room, dtype=conv.product.wide, interleave=conv.interleaved)
        sums = take((*images, conv.filters, *positions))
        spare = memory = room.rest
        padded = columns = take((*images, conv.depth if conv.is_direct else conv.channels, *box))
        gather = None
        if not conv.is_direct:
            # Surplus windows, and those that share padding, run on past the last row.
            room.take(conv.op.window.reach(-1), padded.dtype)
            memory = memory[: memory.size - room.rest.size]
            columns = take((*images, conv.depth, *positions))
            windows = _windows(conv.op, memory, padded, positions)
            gather = partial(assign, windows, columns.reshape(windows.shape, copy=False))
        image = indexed(padded, ..., *(slice(start, stop) for _, start, stop in forms))
        cleared = columns if conv.is_direct else memory
        clear = partial(cleared.fill, 0) if image.size < padded.size or conv.has_surplus else None
        columns, matrices = (
            each.reshape((*each.shape[:3], math.prod(positions)), copy=False)
            for each in (columns, sums)
        )
        wanted = sums[..., : forms[-1][0]]
        return _Views(clear, image, gather, columns, sums, wanted, matrices, room.rest, spare)


def _windows(op: Conv, memory: Array, padded: Array, positions: Sequence[int]) -> Array:
    """A view of `padded`, which starts `memory`, with an axis for each of the weights' but the
    first, and then the positions.
    """
    (*images, channel), steps = padded.strides[:3], padded.strides[3:]
    taps = [step * n for step, n in zip(steps, op.window.dilations, strict=True)]
    moves = [step * n for step, n in zip(steps, op.window.strides, strict=True)]
    if op.channels_last:
        sizes, strides = (*op.window.size, padded.shape[2]), (*taps, channel)
    else:
        sizes, strides = (padded.shape[2], *op.window.size), (channel, *taps)
    shape = (*padded.shape[:2], *sizes, *positions)
    return np.ndarray(shape, padded.dtype, memory, 0, (*images, *strides, *moves))


def _tap_calls(op: Conv, x: Array, positions: Block, columns: Array) -> Calls:
    """Fill the columns, which have the spatial axes of `positions`, one tap at a time."""
    windows = by_tap(columns, x.shape[2], op.window, op.channels_last, columns.shape[3:])
    yield partial(columns.fill, 0)
    inside = tuple(slice(0, dim) for dim in x.shape[3:])
    for tap, at, source in tap_ranges(op.window, positions, inside):
        yield partial(assign, indexed(x, ..., *source), indexed(windows, ..., *tap, *at))


def _merged(image: Array) -> Array | None:
    return try_reshape(image, (*image.shape[:3], math.prod(image.shape[3:])))


def _as_matrices(image: Array) -> Array | None:
    """A grouped image as matrices of channels by positions, if BLAS can use it so."""
    merged = _merged(image)
    return merged if merged is not None and holds_matrices(merged) else None


def _flattened(epilogue: Epilogue) -> Epilogue | None:
    """The epilogue with one spatial axis, if its arrays allow that."""
    out = _as_matrices(epilogue.out)
    scale, bias, addend = (
        None if each is None else _merged(each)
        for each in (epilogue.scale, epilogue.bias, epilogue.addend)
    )
    if out is None or (addend is None and epilogue.addend is not None):
        return None
    return Epilogue(out, scale, bias, addend, epilogue.activation)

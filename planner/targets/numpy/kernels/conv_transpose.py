"""Transposed convolution: a matrix product gives every tap, and each is added where it falls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ir.dims import fixed_shape
from ir.dtypes import Array
from ir.graph import Node
from ir.ops.spatial import ConvTranspose, Window, split_image
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.images import (
    by_tap,
    convolution_contract,
    filter_matrices,
    grouped_product,
    take_grouped,
    tap_ranges,
)
from planner.targets.numpy.kernel import Kernel, kernel, shared
from planner.targets.numpy.narrow import Factor, viewed
from planner.targets.numpy.products import Epilogue, ProductNode, matmul_calls
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    Block,
    Scratch,
    extents,
    largest_block,
    scratch_size,
    tiles,
)
from planner.targets.numpy.strided import copy_calls, indexed


@kernel(ConvTranspose)
@shared
def _conv_transpose(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, ConvTranspose)
    batch, filters, spatial = split_image(node.results[0].type.shape, op.channels_last)
    cells = (-(-dim // n) for dim, n in zip(fixed_shape(spatial), op.window.strides, strict=True))
    conv = _Transposed(
        op,
        ProductNode.of(node),
        fixed_shape((batch, op.groups, *cells)),
        *fixed_shape((node.operands[1].type.shape[0] // op.groups, filters // op.groups)),
    )
    useful = min(conv.need(conv.shape), max(CACHE_BYTES, node.operands[1].type.nbytes * 4))
    contract = convolution_contract(node, conv.product, conv.need((1,) * len(conv.shape)), useful)
    return Kernel(contract, binder(conv.work))


@dataclass(frozen=True, slots=True)
class _Transposed:
    op: ConvTranspose
    product: ProductNode
    shape: tuple[int, ...]
    """What is cut into blocks: the batch, the groups, and the result in cells of one stride."""
    channels: int
    filters: int
    """Both are per group."""

    def need(self, block: Sequence[int]) -> int:
        window, wide = self.op.window, self.product.wide
        images, cells = block[0] * block[1], block[2:]
        sources = images * math.prod(
            n + (window.reach(axis) - 1) // window.strides[axis] + bool(self._skew(axis))
            for axis, n in enumerate(cells)
        )
        sums = images * self.filters * math.prod((*cells, *window.strides))
        gathered = (
            scratch_size(sources * self.channels, wide)
            + scratch_size(sources * self.filters * math.prod(window.size), wide)
            + self.product.widening_bytes(self.channels, min(max(sources, 1), 64))
        )
        return scratch_size(sums, wide) + max(gathered, self.product.spare_bytes(sums))

    def _skew(self, axis: int) -> int:
        """How far the cells are from being aligned with the windows."""
        return fixed_shape(self.op.window.before)[axis] % self.op.window.strides[axis]

    def work(self, operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        op = self.op
        x, epilogue = grouped_product(
            self.product, operands, results[0], op.groups, op.channels_last
        )
        weights = self.product.weights(operands, op.channel_axis(operands[1].ndim))
        weights = viewed(filter_matrices(weights, op.groups), np.matrix_transpose)
        block = largest_block(self.shape, self.need, scratch.size)
        sizes = (n * stride for n, stride in zip(block[2:], op.window.strides, strict=True))
        for each in tiles((*self.shape[:2], *epilogue.out.shape[3:]), (*block[:2], *sizes)):
            yield from self._block_calls(x[each[:2]], weights[each[1]], epilogue, each, scratch)

    def _sources(self, x: Array, positions: Block) -> Block:
        """The positions of `x` that reach these of the result."""
        window = self.op.window
        sources = []
        for axis, (at, before) in enumerate(
            zip(positions, fixed_shape(window.before), strict=True)
        ):
            stride, dim = window.strides[axis], x.shape[3 + axis]
            start = min(max((at.start + before - window.reach(axis)) // stride + 1, 0), dim)
            sources.append(slice(start, max(min((at.stop - 1 + before) // stride + 1, dim), start)))
        return tuple(sources)

    def _block_calls(
        self, x: Array, weights: Factor, epilogue: Epilogue, block: Block, scratch: Array
    ) -> Calls:
        window, last = self.op.window, self.op.channels_last
        sources = self._sources(x, block[2:])
        x = indexed(x, ..., *sources)
        images, count = x.shape[:2], math.prod(x.shape[3:])
        room = Scratch(scratch)
        take = partial(take_grouped, room, dtype=self.product.wide, interleave=last)
        sums = take((*images, self.filters, *extents(block[2:])))
        spare = room.rest
        values, taps = take(x.shape), take((*images, weights.shape[1], count))
        yield from copy_calls(x, values)
        yield from matmul_calls(weights, values.reshape(*x.shape[:3], count), taps, room.rest)
        taps = by_tap(taps, self.filters, window, last, x.shape[3:])
        yield from _scatter_calls(window, taps, sources, block[2:], sums)
        yield from epilogue.calls(sums, (*block[:2], slice(None), *block[2:]), spare)


def _scatter_calls(
    window: Window, taps: Array, sources: Block, positions: Block, sums: Array
) -> Calls:
    """Add up `taps`, whose last axes are the window's and then the sources', where they fall."""
    is_disjoint = all(window.reach(axis) <= n for axis, n in enumerate(window.strides))
    if 0 < math.prod(extents(sources)) < math.prod(window.size):
        # Taps and sources can trade places, and each call then adds a whole window.
        spatial = range(3, 3 + window.rank)
        taps = taps.transpose(0, 1, 2, *(axis + window.rank for axis in spatial), *spatial)
        axes = zip(sources, window.strides, fixed_shape(window.before), strict=True)
        origins = (at.start * stride - before for at, stride, before in axes)
        positions = tuple(
            slice(at.start - origin, at.stop - origin)
            for at, origin in zip(positions, origins, strict=True)
        )
        counts, sources = extents(sources), tuple(slice(0, n) for n in window.size)
        none = (0,) * window.rank
        window = Window(counts, window.dilations, window.strides, none, none)
    ranges = partial(tap_ranges, window, sources, positions)
    if not is_disjoint or sum(math.prod(extents(r[1])) for r in ranges()) < sums[0, 0, 0].size:
        yield partial(sums.fill, 0)
    for tap, at, falls in ranges():
        source, part = indexed(taps, ..., *tap, *at), indexed(sums, ..., *falls)
        if is_disjoint:
            yield from copy_calls(source, part)
        else:
            yield partial(np.add, part, source, part)

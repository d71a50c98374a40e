"""Copying what a sliding window sees into scratch, for any box of positions and of taps."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ir.dims import fixed_shape
from ir.dtypes import Array
from ir.ops.spatial import Window
from planner.targets.numpy.kernels.quantised.blockwise import shaped
from planner.targets.numpy.scratch import Block, extents


class TapRun(NamedTuple):
    """Some positions, and neighbouring taps that are inside the image at all of them."""

    positions: slice
    taps: slice
    """Both count from the start of the box."""
    source: slice
    """Where the first of the taps falls."""


class Axis(NamedTuple):
    """At a position, a tap reads `position * stride + tap * dilation - before`."""

    length: int
    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0

    def spans(self, positions: slice, taps: slice) -> Iterator[TapRun]:
        def inside(tap: int) -> tuple[int, int]:
            offset = tap * self.dilation - self.before
            return (
                max(positions.start, -(offset // self.stride)),
                min(positions.stop, (self.length - 1 - offset) // self.stride + 1),
            )

        tap = taps.start
        while tap < taps.stop:
            start, stop = reach = inside(tap)
            # Both ends of the reach only fall as the tap grows.
            end = taps.stop if inside(taps.stop - 1) == reach else tap + 1
            while end < taps.stop and inside(end) == reach:
                end += 1
            if start < stop:
                first = start * self.stride + tap * self.dilation - self.before
                yield TapRun(
                    slice(start - positions.start, stop - positions.start),
                    slice(tap - taps.start, end - taps.start),
                    slice(first, first + (stop - start - 1) * self.stride + 1, self.stride),
                )
            tap = end


def window_axes(window: Window, spatial: Sequence[int]) -> list[Axis]:
    entries = (spatial, window.size, window.strides, window.dilations, fixed_shape(window.before))
    return [Axis(*each) for each in zip(*entries, strict=True)]


def channels_last(image: Array, is_already: bool) -> Array:
    return image if is_already else np.moveaxis(image, 1, -1)


class Patches:
    """The windows over an image `[batch, *spatial, channels]`. Outside it they read `fill`."""

    def __init__(self, image: Array, axes: Sequence[Axis], fill: int) -> None:
        self._axes, self._fill = axes, fill
        steps = (step * a.dilation for step, a in zip(image.strides[1:-1], axes, strict=True))
        # This view reaches past the image, but a span never does, and only spans are read.
        self._windows = as_strided(
            image,
            (*image.shape[:-1], *(axis.size for axis in axes), image.shape[-1]),
            (*image.strides[:-1], *steps, image.strides[-1]),
            writeable=False,
        )

    def by_position(self, lane: Array, positions: Block, taps: Block, channels: slice) -> Array:
        """A matrix in `lane`, with a row for each position. `positions` includes the batch."""
        counts, depth = extents(positions), extents((*taps, channels))
        self._gather(shaped(lane, (*counts, *depth)), positions, taps, channels)
        return shaped(lane, (math.prod(counts), math.prod(depth)))

    def by_tap(self, lane: Array, positions: Block, taps: Block, channels: slice) -> Array:
        """An array `[taps, positions, channels]` in `lane`."""
        sizes, counts, width = extents(taps), extents(positions), channels.stop - channels.start
        rank = len(taps)
        order = (*range(rank, 2 * rank + 1), *range(rank), 2 * rank + 1)
        block = shaped(lane, (*sizes, *counts, width))
        self._gather(block.transpose(order), positions, taps, channels)
        return shaped(lane, (math.prod(sizes), math.prod(counts), width))

    def _gather(self, out: Array, positions: Block, taps: Block, channels: slice) -> None:
        batch = positions[0]
        spans = [list(a.spans(*at)) for a, *at in zip(self._axes, positions[1:], taps, strict=True)]
        for number, combination in enumerate(itertools.product(*spans)):
            at, seen, sources = zip(*combination, strict=True)
            part = out[:, *at, *seen]
            if number == 0 and part.size != out.size:
                out.fill(self._fill)
            counts = (slice(count) for count in extents(seen))
            np.copyto(part, self._windows[batch, *sources, *counts, channels], casting="unsafe")
        if not all(spans):
            out.fill(self._fill)

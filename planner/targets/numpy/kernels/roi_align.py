"""RoiAlign. Averaging bilinear samples is linear along each axis, so it is two matrix products."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import InputError, UnsupportedError
from ir.graph import Node
from ir.ops.sampling import RoiAlign
from passes.target import Contract
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    Scratch,
    scratch_count,
    scratch_range,
    scratch_size,
)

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

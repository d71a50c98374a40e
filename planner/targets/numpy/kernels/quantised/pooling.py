"""Quantised pooling. It works on stored values, whatever the result's quantisation."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ir.dims import fixed_shape
from ir.dtypes import Array
from ir.graph import Node
from ir.ops.spatial import Pool
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.blockwise import (
    WORD,
    blockwise_contract,
    lanes,
    shaped,
)
from planner.targets.numpy.kernels.quantised.patches import (
    Axis,
    Patches,
    channels_last,
    window_axes,
)
from planner.targets.numpy.kernels.quantised.rescale import saturate
from planner.targets.numpy.scratch import Block, blocks, extents
from planner.targets.shared.fixed_point.scaling import affine


@kernel(Pool, numbers="quantised")
def pool(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Pool)
    source = affine(node.operands[0])
    low, high = affine(node.results[0]).activation_range(op.activation)
    combine, empty = (np.maximum, source.low) if op.reduction == "max" else (np.add, 0)
    taps, size = math.prod(op.window.size), math.prod(node.results[0].type.static_shape)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        x, y = (channels_last(each, op.channels_last) for each in (operands[0], results[0]))
        axes = window_axes(op.window, x.shape[1:-1])
        patches = Patches(x, axes, empty)
        (words,) = lanes(scratch, 1)
        depth = min(taps, words.size - 2)
        width = words.size // (depth + 2)
        totals, spares, seen = words[:width], words[width : 2 * width], words[2 * width :]

        def run() -> None:
            for box in blocks(y.shape, width):
                total, spare = shaped(totals, extents(box)), shaped(spares, extents(box))
                total.fill(empty)
                for part in blocks(op.window.size, depth):
                    block = patches.by_tap(seen, box[:-1], part, box[-1])
                    combine.reduce(block, axis=0, out=spare.reshape(block.shape[1:]))
                    combine(total, spare, out=total)
                if op.reduction == "average":
                    counts = shaped(seen, total.shape)
                    count_taps(counts, box, axes)
                    if op.counted_before:
                        np.copyto(spare, counts)
                        count_taps(counts, box, with_counted_padding(op, axes))
                        spare -= counts
                        spare *= source.zero_point
                        total -= spare
                    divide(total, counts, spare)
                saturate(total, low, high)
                np.copyto(y[box], total, casting="unsafe")

        return run

    return Kernel(blockwise_contract(node, WORD * (taps + 2) * max(size, 1)), bind)


def with_counted_padding(op: Pool, axes: list[Axis]) -> list[Axis]:
    amounts = zip(axes, fixed_shape(op.counted_before), fixed_shape(op.counted_after), strict=True)
    return [
        axis._replace(length=before + axis.length + after, before=axis.before - before)
        for axis, before, after in amounts
    ]


def count_taps(counts: Array, box: Block, axes: list[Axis]) -> None:
    """How many taps of each window fall inside the image."""
    counts.fill(0)
    spans = (a.spans(at, slice(0, a.size)) for a, at in zip(axes, box[1:-1], strict=True))
    for combination in itertools.product(*spans):
        positions, taps, _ = zip(*combination, strict=True)
        part = counts[:, *positions]
        part += math.prod(extents(taps))


def divide(total: Array, counts: Array, sign: Array) -> None:
    """Halves round away from zero. This overwrites the counts."""
    np.maximum(counts, 1, out=counts)
    np.sign(total, out=sign)
    np.abs(total, out=total)
    total <<= 1
    total += counts
    counts <<= 1
    total //= counts
    total *= sign

"""The quantised resizes. The nearest neighbour is a blend in which one side has no weight."""

import math
from collections.abc import Sequence

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.sampling import Resize
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.workspace import (
    WORD,
    blockwise_contract,
    lanes,
    shaped,
)
from planner.targets.numpy.scratch import blocks
from planner.targets.shared.fixed_point.resize import WEIGHT_BITS, resize_taps

_LANES = 4


@kernel(Resize, numbers="quantised")
def resize(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Resize)
    row_taps, column_taps = resize_taps(node)
    old, new = (each.type.static_shape for each in (node.operands[0], node.results[0]))
    # No run of result columns reads more than this many operand columns for each of its own.
    spread = old[op.axes[1]] // max(new[op.axes[1]] - 1, 1) + 2

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        x, y = (np.moveaxis(each, op.axes, (0, 1)) for each in (operands[0], results[0]))
        spaces = lanes(scratch, _LANES)
        depth = min(max(math.prod(y.shape[2:]), 1), spaces[0].size // 2)
        width = max(spaces[0].size // max(depth * spread, 3), 1)

        def run() -> None:
            for (columns,) in blocks(y.shape[1:2], width):
                first = column_taps(columns.start).low
                read = slice(first, column_taps(columns.stop - 1).high + 1)
                taps = shaped(spaces[3], (3, columns.stop - columns.start))
                for column in range(taps.shape[1]):
                    low, high, weight = column_taps(columns.start + column)
                    taps[:, column] = (low - first, high - first, weight)
                for inner in blocks(y.shape[2:], depth):
                    source, target = x[:, read, *inner], y[:, columns, *inner]
                    for row, out in enumerate(target):
                        low, high, weight = row_taps(row)
                        _blend(source[low], source[high], weight, taps, out, spaces)

        return run

    row_size = math.prod(new) // max(new[op.axes[0]], 1)
    return Kernel(blockwise_contract(node, WORD * _LANES * max(spread, 3) * max(row_size, 1)), bind)


def _blend(
    top: Array, bottom: Array, weight: int, taps: Array, out: Array, spaces: Sequence[Array]
) -> None:
    row, lower = (shaped(space, top.shape) for space in spaces[:2])
    np.copyto(row, top)
    np.copyto(lower, bottom)
    _mix(row, lower, weight)
    left, right = (shaped(space, out.shape) for space in spaces[1:3])
    row.take(taps[0], axis=0, out=left, mode="clip")
    row.take(taps[1], axis=0, out=right, mode="clip")
    _mix(left, right, taps[2, :, None, None])
    left += np.right_shift(left, 63, out=right)
    left += 1 << (2 * WEIGHT_BITS - 1)
    left >>= 2 * WEIGHT_BITS
    np.copyto(out, left, casting="unsafe")


def _mix(low: Array, high: Array, weight: Array | int) -> None:
    high -= low
    high *= weight
    low <<= WEIGHT_BITS
    low += high

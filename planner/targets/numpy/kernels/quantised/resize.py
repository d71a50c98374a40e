"""The quantised resizes. The nearest neighbour is a blend in which one side has no weight."""

import math
from collections.abc import Sequence

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.sampling import Resize
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.blockwise import (
    WORD,
    blockwise_contract,
    lanes,
    shaped,
)
from planner.targets.numpy.kernels.quantised.rescale import FloatRescaler
from planner.targets.numpy.scratch import blocks
from planner.targets.shared.fixed_point.resize import ResizeParameters, resize_parameters

_LANES = 3
# Tables of taps are made on the heap, so they are kept this short.
_MOST_TAPS = 128


@kernel(Resize, numbers="quantised")
def resize(node: Node) -> Kernel:
    parameters = resize_parameters(node)
    down, across = parameters.axes
    old, new = (each.type.static_shape for each in (node.operands[0], node.results[0]))
    # No run of result columns reads more than this many operand columns for each of its own.
    spread = max(old[across] // max(new[across] - 1, 1), int(parameters.axes[across].line[0])) + 2

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        x, y = (
            np.moveaxis(each, (down, across), (0, 1))[..., *(None,) * (4 - each.ndim)]
            for each in (operands[0], results[0])
        )
        spaces = lanes(scratch, _LANES)
        blend = _Blend(parameters, spaces)
        depth = min(max(math.prod(y.shape[2:]), 1), spaces[0].size // 2)
        width = min(max(spaces[0].size // max(depth * spread, 3), 1), _MOST_TAPS)

        def run() -> None:
            for (columns,) in blocks(y.shape[1:2], width):
                taps = parameters.taps(across, columns)
                read = slice(taps[0, 0], taps[1, -1] + 1)
                taps[:2] -= read.start
                for (rows,) in blocks(y.shape[:1], _MOST_TAPS):
                    row_taps = parameters.taps(down, rows).T.tolist()
                    for inner in blocks(y.shape[2:], depth):
                        source, target = x[:, read, *inner], y[rows, columns, *inner]
                        for (low, high, weight), out in zip(row_taps, target, strict=True):
                            blend(source[low], source[high], weight, taps, out)

        return run

    row_size = math.prod(new) // max(new[down], 1)
    return Kernel(blockwise_contract(node, WORD * _LANES * max(spread, 3) * max(row_size, 1)), bind)


class _Blend:
    def __init__(self, parameters: ResizeParameters, spaces: Sequence[Array]) -> None:
        self._bits, self._spaces = parameters.bits, spaces
        self._offset = parameters.zero_point * 4**parameters.bits
        self._rescale = parameters.rescale and FloatRescaler(parameters.rescale)

    def __call__(self, top: Array, bottom: Array, weight: int, taps: Array, out: Array) -> None:
        row, lower = (shaped(space, top.shape) for space in self._spaces[:2])
        np.copyto(row, top)
        np.copyto(lower, bottom)
        self._mix(row, lower, weight)
        left, right = (shaped(space, out.shape) for space in self._spaces[1:3])
        row.take(taps[0], axis=0, out=left, mode="clip")
        row.take(taps[1], axis=0, out=right, mode="clip")
        self._mix(left, right, taps[2, :, None, None])
        if self._rescale:
            left -= self._offset
            self._rescale(left, right)
        else:
            left += np.right_shift(left, 63, out=right)
            left += 1 << (2 * self._bits - 1)
            left >>= 2 * self._bits
        np.copyto(out, left, casting="unsafe")

    def _mix(self, low: Array, high: Array, weight: Array | int) -> None:
        high -= low
        high *= weight
        low <<= self._bits
        low += high

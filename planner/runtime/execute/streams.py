"""A run whose inputs are asked for, and whose outputs are handed over, piece by piece.

The plan addresses them as if the caller had them whole. So such a run is given address space for
each, which nothing ever touches: a callback only works out from it which bytes are meant.
"""

import math
import mmap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.streams import Callback, ReadInput
from ir.types import TensorType
from planner.runtime.memory.arrays import address_of
from planner.targets.numpy.kernel import Kernel, Thunk, kernel_for
from planner.targets.shared.executor import Move


class Stream:
    """Where a runtime's callbacks go during a run."""

    def __init__(self) -> None:
        self.move: Move | None = None
        """None while the run has whole arrays."""

    def kernel(self, node: Node, whole: Array | None) -> Kernel:
        """`whole` is the caller's tensor, if the node is a piece of a callback."""
        op = node.op
        assert isinstance(op, Callback)

        def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
            return partial(self._callback, op, whole, operands[0], results[0])

        return replace(kernel_for(node), bind=bind)

    def _callback(self, op: Callback, whole: Array | None, x: Array, y: Array) -> None:
        if self.move is None:
            y[...] = x
            return
        is_input = isinstance(op, ReadInput)
        theirs, ours = (x, y) if is_input else (y, x)
        base = address_of(theirs if whole is None else whole)
        if op.axis and not theirs.flags.c_contiguous:
            theirs, ours = np.moveaxis(theirs, op.axis, 0), np.moveaxis(ours, op.axis, 0)
        for index in op.indices if ours.size else ():
            self._move_runs(self.move, is_input, index, base, theirs, ours)

    def _move_runs(
        self, move: Move, is_input: bool, index: int, base: int, theirs: Array, ours: Array
    ) -> None:
        if theirs.flags.c_contiguous and ours.flags.c_contiguous:
            data = ours.reshape(-1).view(np.uint8).data
            move(
                is_input, index, address_of(theirs) - base, data if is_input else data.toreadonly()
            )
            return
        for row in range(len(ours)):
            self._move_runs(move, is_input, index, base, theirs[row, ...], ours[row, ...])


def address_space(kind: TensorType) -> Array:
    """An array that takes no memory as long as it is left alone."""
    shape, dtype = kind.static_shape, kind.dtype.numpy
    return np.ndarray(shape, dtype, mmap.mmap(-1, max(math.prod(shape) * dtype.itemsize, 1)))


def array_mover(inputs: Sequence[Array], outputs: Sequence[Array | None]) -> Move:
    """For a target that always streams, when it is given dense arrays."""
    ends = [
        [a if a is None else a.reshape(-1).view(np.uint8).data for a in each]
        for each in (outputs, inputs)
    ]

    def move(is_input: bool, index: int, offset: int, data: memoryview) -> None:
        whole = ends[is_input][index]
        if whole is not None and is_input:
            data[:] = whole[offset : offset + len(data)]
        elif whole is not None:
            whole[offset : offset + len(data)] = data

    return move

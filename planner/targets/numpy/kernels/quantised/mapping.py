"""Running an element-wise computation over widened blocks."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ir.dtypes import Array
from ir.graph import Node
from planner.targets.numpy.kernel import Kernel, Thunk
from planner.targets.numpy.kernels.quantised.workspace import (
    blockwise_contract,
    lanes,
    replaceable,
    shaped,
)
from planner.targets.numpy.scratch import blocks, extents

Compute = Callable[..., Array | None]
"""Takes a block of each operand and then its spare blocks, all of which it may overwrite.

It returns the results, or None if it has left them in the first block.
"""


class Widening(NamedTuple):
    """The arguments of a `Compute`: operands and spares together."""

    number: int
    dtype: DTypeLike = np.int64

    def nbytes(self, shape: Sequence[int]) -> int:
        return self.number * np.dtype(self.dtype).itemsize * max(math.prod(shape), 1)

    def bind(
        self, compute: Compute, operands: Sequence[Array], out: Array, scratch: Array
    ) -> Thunk:
        """A block is read in full before it is written, so `out` may be one of the operands."""
        spaces = lanes(scratch, self.number, self.dtype)
        # The leading axis keeps a scalar's block an array.
        out = out[None]
        sources = [np.broadcast_to(operand, out.shape) for operand in operands]

        def run() -> None:
            for box in blocks(out.shape, spaces[0].size):
                shape = extents(box)
                widened = [shaped(space, shape) for space in spaces]
                for block, source in zip(widened, sources, strict=False):
                    np.copyto(block, source[box], casting="unsafe")
                result = compute(*widened)
                np.copyto(out[box], widened[0] if result is None else result, casting="unsafe")

        return run

    def kernel(self, node: Node, make: Callable[[], Compute]) -> Kernel:
        """`make` is called at binding, so planning never pays for tables."""

        def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
            return self.bind(make(), operands, results[0], scratch)

        whole_bytes = self.nbytes(node.results[0].type.static_shape)
        return Kernel(blockwise_contract(node, whole_bytes, replaceable(node)), bind)

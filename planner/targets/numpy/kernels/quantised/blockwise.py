"""Working on integers a block at a time: how much scratch a kernel asks for, how it lays its blocks
out there, and element-wise work on widened blocks.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ir.dtypes import Array
from ir.graph import Node
from passes.target import Contract, any_strides
from planner.targets.numpy.kernel import Kernel, Thunk
from planner.targets.numpy.scratch import CACHE_BYTES, blocks, extents

WORD = 8
"""The bytes of the int64 in which all integer arithmetic is done."""

# Quantised models are counted in bytes, so these kernels insist on less than `modest_bytes`.
# Each pair is a share of a node's tensors, and the most that it may come to. A small node gets
# the larger share, since numpy's cost for each call would swamp blocks that were any smaller.
_SHARES = ((8, 2 << 10), (32, 32 << 10))
_LEAST_BYTES = 512


def blockwise_contract(
    node: Node, whole_bytes: int, in_place: tuple[int, ...] = (), reserved_bytes: int = 0
) -> Contract:
    """For a kernel that does all its work at once in `whole_bytes`, but can use much less.

    It asks for a small share of what its tensors take, on top of `reserved_bytes`.
    """
    live = sum(t.type.nbytes for t in (*node.operands, *node.results) if not t.is_constant)
    wanted = min(whole_bytes, CACHE_BYTES)
    needed = min(wanted, max(_LEAST_BYTES, *(min(live // part, most) for part, most in _SHARES)))
    return Contract(
        reads=any_strides,
        writes=any_strides,
        in_place=in_place,
        # Every element passes through the scratch, so numpy never sees two tensors at once.
        interleaves=True,
        scratch_bytes=reserved_bytes + needed,
        wanted_scratch_bytes=reserved_bytes + wanted,
    )


def replaceable(node: Node) -> tuple[int, ...]:
    """The operands whose elements line up with the result's."""
    result = node.results[0].type
    return tuple(
        index
        for index, operand in enumerate(node.operand_types)
        if operand.shape == result.shape and operand.itemsize == result.itemsize
    )


def lanes(scratch: Array, count: int, dtype: DTypeLike = np.int64) -> list[Array]:
    """The scratch as `count` flat arrays of one length."""
    itemsize = np.dtype(dtype).itemsize
    length = min(scratch.size, CACHE_BYTES) // (count * itemsize)
    return list(scratch[: count * length * itemsize].view(dtype).reshape(count, length))


def shaped(lane: Array, shape: Sequence[int]) -> Array:
    return lane[: math.prod(shape)].reshape(shape)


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

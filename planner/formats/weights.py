"""The memory behind constants. Many are views of one array, which must count and be stored once."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from ir.dtypes import Array
from ir.graph import Graph


@dataclass
class Allocation:
    """A run of this process's memory that one or more arrays overlap in."""

    start: int
    stop: int
    arrays: list[int]
    """By their position in what was given."""
    lowest: Array

    def read(self) -> Array:
        """Its bytes, with no copy."""
        flips = tuple(slice(-1, None) if s < 0 else slice(0, 1) for s in self.lowest.strides)
        first = self.lowest[(*flips, ...)].reshape(1).view(np.uint8)
        return as_strided(first, (self.stop - self.start,), (1,), writeable=False)


def memory_blocks(arrays: Iterable[Array]) -> list[Allocation]:
    """In order of first use, so that the result doesn't depend on where the arrays happen to be."""
    spans = sorted(
        ((*byte_bounds(array), index, array) for index, array in enumerate(arrays) if array.size),
        key=lambda span: span[:3],
    )
    blocks: list[Allocation] = []
    for start, stop, index, array in spans:
        if blocks and start < blocks[-1].stop:
            blocks[-1].stop = max(blocks[-1].stop, stop)
            blocks[-1].arrays.append(index)
        else:
            blocks.append(Allocation(start, stop, [index], array))
    return sorted(blocks, key=lambda block: min(block.arrays))


def weight_bytes(graph: Graph) -> int:
    values = (
        tensor.value
        for each in graph.walk()
        for tensor in each.tensors.values()
        if tensor.value is not None and not tensor.type.dtype.is_object
    )
    return sum(block.stop - block.start for block in memory_blocks(values))

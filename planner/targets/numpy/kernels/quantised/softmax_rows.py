"""Walking the rows of a quantised softmax, whichever arithmetic it has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.normalisation import Softmax
from planner.targets.numpy.kernel import Kernel, Thunk
from planner.targets.numpy.kernels.quantised.blockwise import (
    WORD,
    blockwise_contract,
    lanes,
    replaceable,
    shaped,
)
from planner.targets.numpy.scratch import blocks

_BLOCKS = 3


class SoftmaxRows(ABC):
    """Works on up to `most` rows at once, and on a long row piece by piece."""

    column_count: ClassVar[int]
    """How many numbers it keeps for each row."""

    def __init__(self, length: int, scratch: Array) -> None:
        (words,), count = lanes(scratch, 1), self.column_count
        self._width = min(length, (words.size - count) // _BLOCKS)
        self.most = words.size // (_BLOCKS * self._width + count)
        self._columns = shaped(words, (count, self.most))
        self._blocks = shaped(words[self._columns.size :], (_BLOCKS, self.most * self._width))

    @classmethod
    def kernel(cls, node: Node, make: Callable[[int, Array], "SoftmaxRows"]) -> Kernel:
        """`make` is given the length of a row, and the scratch."""
        assert isinstance(node.op, Softmax)
        axis, shape = node.op.axis, node.operands[0].type.static_shape
        length = max(shape[axis], 1)

        def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
            x, y = (np.moveaxis(each, axis, -1)[None] for each in (operands[0], results[0]))
            rows = make(length, scratch)

            def run() -> None:
                for box in blocks(x.shape[:-1], rows.most) if x.size else ():
                    rows.normalise(x[box], y[box])

            return run

        words = (_BLOCKS * length + cls.column_count) * max(math.prod(shape) // length, 1)
        return Kernel(blockwise_contract(node, WORD * words, replaceable(node)), bind)

    @abstractmethod
    def normalise(self, x: Array, y: Array) -> None: ...

    def _peak_and_spares(self, x: Array) -> list[Array]:
        """The columns for these rows. The first holds each row's maximum."""
        peak, spare, *others = (shaped(each, (*x.shape[:-1], 1)) for each in self._columns)
        peak.fill(np.iinfo(x.dtype).min)
        for _, block, _, _ in self._pieces(x):
            np.maximum(peak, np.maximum.reduce(block, -1, out=spare, keepdims=True), out=peak)
        return [peak, spare, *others]

    def _pieces(self, x: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Each range of the rows, with its widened elements and two spare blocks."""
        for (part,) in blocks(x.shape[-1:], self._width):
            block, first, second = (shaped(each, x[..., part].shape) for each in self._blocks)
            np.copyto(block, x[..., part])
            yield part, block, first, second

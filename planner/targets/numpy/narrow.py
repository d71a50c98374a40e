"""Narrow weights, which kernels slice as they would an array, and widen a part at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from ir.dtypes import Array
from ir.ops.narrow import Narrow


@dataclass(frozen=True, slots=True)
class Codes:
    """With blocks, the depth is the last axis but one, and is never sliced. Otherwise the zero
    points have the shape of the codes.
    """

    narrow: Narrow
    codes: Array
    scales: Array | None
    zeros: Array | None

    @staticmethod
    def of(narrow: Narrow, operands: Sequence[Array], channel_axis: int) -> Codes:
        """From the codes and the operands after them."""
        codes = operands[0]
        zeros = operands[narrow.operand_count - 1] if narrow.zero is None else None
        if zeros is not None and not narrow.block:
            trailing = (None,) * (codes.ndim - 1 - channel_axis)
            zeros = np.broadcast_to(zeros[:, *trailing], codes.shape)
        return Codes(narrow, codes, operands[1] if narrow.block else None, zeros)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.codes.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def ndim(self) -> int:
        return self.codes.ndim

    @property
    def strides(self) -> tuple[int, ...]:
        return self.codes.strides

    def viewed(self, view: Callable[[Array], Array]) -> Codes:
        scales, zeros = (None if a is None else view(a) for a in (self.scales, self.zeros))
        return Codes(self.narrow, view(self.codes), scales, zeros)

    def __getitem__(self, index: Any) -> Codes:
        return self.viewed(lambda array: array[index])

    def widen(self, out: Array) -> None:
        narrow, codes = self.narrow, self.codes
        if narrow.nibbles:
            np.bitwise_and(codes, 15, out[..., ::2, :], casting="unsafe")
            odd = out[..., 1::2, :]
            np.right_shift(codes[..., : odd.shape[-2], :], 4, odd, casting="unsafe")
        else:
            out[...] = codes
        if narrow.zero:
            out -= narrow.zero
        for combine, parameters in ((np.subtract, self.zeros), (np.multiply, self.scales)):
            if parameters is not None and narrow.block:
                _by_blocks(combine, out, parameters, narrow.block)
            elif parameters is not None:
                combine(out, parameters, out)


def _by_blocks(combine: np.ufunc, out: Array, parameters: Array, block: int) -> None:
    *batch, depth, channels = out.shape
    count = depth // block
    whole = out[..., : count * block, :].reshape((*batch, count, block, channels), copy=False)
    combine(whole, parameters[..., :count, None, :], whole)
    if depth % block:
        rest = out[..., count * block :, :]
        combine(rest, parameters[..., count:, :], rest)


Factor = Array | Codes
"""One side of a matrix product."""
SomeFactor = TypeVar("SomeFactor", bound=Factor)


def viewed(factor: SomeFactor, view: Callable[[Array], Array]) -> SomeFactor:
    return cast(SomeFactor, factor.viewed(view) if isinstance(factor, Codes) else view(factor))


def widen(factor: Factor, out: Array) -> None:
    if isinstance(factor, Codes):
        factor.widen(out)
    else:
        out[...] = factor

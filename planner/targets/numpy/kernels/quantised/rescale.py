"""Scaling int64 blocks in place, in fixed point or in float32."""

import numpy as np

from ir.dtypes import Array
from planner.targets.shared.fixed_point.scaling import Multiplier, Rescale

TERMS = 5
"""The int64 values for each channel that `Rescaler.select` spreads a multiplier into."""


def wrap32(x: Array) -> None:
    x <<= 32
    x >>= 32


def saturate(x: Array, low: int, high: int) -> None:
    np.maximum(x, low, out=x)
    np.minimum(x, high, out=x)


class Rescaler:
    """Applies a `Rescale`. It keeps five bytes for each channel; the channel axis is the last."""

    def __init__(self, rescale: Rescale) -> None:
        assert not rescale.in_floats
        self._zero_point, self._low, self._high = rescale.zero_point, rescale.low, rescale.high
        self._wide = rescale.wide
        each = rescale.multipliers
        self._values = np.array([m.short_value if self._wide else m.value for m in each], np.int32)
        self._shifts = np.array([m.shift for m in each], np.int8)
        self._is_per_channel = len(each) > 1
        self._terms: tuple[Array, ...] = ()
        if not self._is_per_channel:
            self._terms = tuple(row[0] for row in self._spread(0, np.empty((TERMS, 1), np.int64)))

    @staticmethod
    def of(multiplier: Multiplier) -> "Rescaler":
        """For when only `multiply` is wanted."""
        return Rescaler(Rescale((multiplier,), 0, 0, 0))

    def select(self, channels: slice, terms: Array) -> None:
        """Prepare for blocks of these channels, in scratch of the shape `[TERMS, channels]`."""
        if self._is_per_channel:
            self._terms = self._spread(channels, terms)

    def _spread(self, channels: slice | int, terms: Array) -> tuple[Array, ...]:
        value, left, right, half, tie = terms
        np.copyto(value, self._values[channels])
        np.copyto(left, self._shifts[channels])
        np.subtract(15 if self._wide else 31, left, out=right)
        if not self._wide:
            np.maximum(right, 31, out=right)
        saturate(left, 0, 31)
        left += 32
        np.left_shift(1, right, out=half)
        half >>= 1
        if not self._wide:
            # Both roundings are done by one shift. The first adds 2**30. The second, if there is
            # one, adds its own half, less one of its units (2**31) for a negative product.
            half |= 1 << 30
            np.subtract(1 << 30, half, out=tie)
            np.maximum(tie, -(1 << 31), out=tie)
        return value, left, right, half, tie

    def multiply(self, x: Array, spare: Array) -> None:
        value, left, right, half, tie = self._terms
        if self._wide:
            x *= value
            x += half
            x >>= right
            wrap32(x)
            return
        x <<= left
        x >>= 32
        x *= value
        np.right_shift(x, 63, out=spare)
        spare &= tie
        x += spare
        x += half
        x >>= right

    def finish(self, x: Array) -> None:
        if self._zero_point:
            x += self._zero_point
        saturate(x, self._low, self._high)

    def __call__(self, x: Array, spare: Array) -> None:
        self.multiply(x, spare)
        self.finish(x)


class FloatRescaler:
    """Like `Rescaler`, for a `Rescale` that is `in_floats`."""

    def __init__(self, rescale: Rescale) -> None:
        self._zero_point, self._wide = rescale.zero_point, rescale.wide
        self._limits = rescale.low - rescale.zero_point, rescale.high - rescale.zero_point
        self._all = self._scales = np.array([m.real for m in rescale.multipliers], np.float32)

    def select(self, channels: slice, terms: Array) -> None:
        if len(self._all) > 1:
            self._scales = self._all[channels]

    def unrounded(self, x: Array, spare: Array) -> Array:
        """The scaled sums, in the first half of `spare`."""
        real, narrow = spare.reshape(-1, copy=False).view(np.float32).reshape(2, *x.shape)
        if not self._wide:
            np.copyto(narrow.view(np.int32), x, casting="unsafe")
        np.copyto(real, x if self._wide else narrow.view(np.int32), casting="unsafe")
        scaled: Array = np.multiply(real, self._scales, out=real)
        return scaled

    def __call__(self, x: Array, spare: Array) -> None:
        real = self.unrounded(x, spare)
        saturate(real, *self._limits)
        np.rint(real, out=real)
        real += self._zero_point
        np.copyto(x, real, casting="unsafe")


def rescaler(rescale: Rescale) -> Rescaler | FloatRescaler:
    return FloatRescaler(rescale) if rescale.in_floats else Rescaler(rescale)

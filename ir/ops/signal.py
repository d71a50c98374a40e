"""Signal processing. A complex number is a last axis of two floats, and a real number of one."""

from dataclasses import dataclass

from ir.cuts import Cut, Reach
from ir.dims import Dim, upper
from ir.op import Op, Types, require, require_axes, require_count
from ir.ops.views import resized
from ir.types import TensorType


@dataclass(frozen=True)
class Frames(Op):
    """Replaces an axis with two: the runs of `length` elements that start `step` apart."""

    axis: int
    length: int
    step: int

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        require_axes([self.axis], x.rank)
        room = x.shape[self.axis] - self.length
        require(min(self.length, self.step) > 0 <= upper(room), "its frames must fit its signal")
        before, after = x.shape[: self.axis], x.shape[self.axis + 1 :]
        return (x.with_shape((*before, room // self.step + 1, self.length, *after)),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        if axis == self.axis + 1:
            return None
        framed = Reach(axis, self.step, 0, self.length - 1)
        reach = framed if axis == self.axis else Reach(axis - (axis > self.axis))
        return Cut(result.static_shape[axis], (reach,))


@dataclass(frozen=True)
class Fourier(Op):
    """The discrete Fourier transform along an axis, which is first cut or padded to `length`."""

    axis: int
    length: Dim
    inverse: bool = False
    one_sided: bool = False
    """The signal is real, and only the first `length // 2 + 1` frequencies are stored."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        require_axes([self.axis], x.rank - 1)
        require(x.dtype.is_float and upper(self.length) > 0, "it needs floats, and a length")
        is_real = self.one_sided and not self.inverse
        require(x.shape[-1] in (1, 2 - is_real), "its last axis must hold one number's parts")
        shape = resized(x.shape, self.axis, self.length // 2 + 1 if is_real else self.length)
        return (x.with_shape((*shape[:-1], 1 if self.one_sided and self.inverse else 2)),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        is_apart = axis not in (self.axis, result.rank - 1)
        return Cut(result.static_shape[axis], (Reach(axis),)) if is_apart else None

"""A sum that is taken in pieces: running totals, and the step that turns them into a result.

The totals of quantised values are plain int32, so the result is exactly that of the whole sum.
"""

from dataclasses import dataclass, replace

from ir.cuts import Cut, Reach
from ir.dtypes import DType
from ir.op import (
    Op,
    SumStep,
    Types,
    broadcast_shapes,
    element_count,
    require,
    require_axes,
    require_count,
)
from ir.types import TensorType


def total_dtype(summed: TensorType) -> DType | None:
    """What holds running totals of these values without losing precision, if anything does."""
    if summed.quantisation is None:
        return summed.dtype if summed.dtype in (DType.FLOAT32, DType.FLOAT64) else None
    return DType.INT32 if summed.dtype is DType.INT8 and summed.quantisation.axis is None else None


@dataclass(frozen=True, kw_only=True)
class Partial(Op, abstract=True):
    """If `carried`, the last operand holds the totals so far, and the result adds to them."""

    carried: bool = False

    def checked(self, operands: Types, count: int, total: TensorType) -> Types:
        require_count(operands, count + self.carried)
        require(not self.carried or operands[-1] == total, f"its totals so far must be {total}")
        return (total,)

    def partial(self, operands: Types, first: bool, last: bool) -> SumStep:
        return SumStep(replace(self, carried=not first), tuple(range(len(operands))))


@dataclass(frozen=True)
class PartialSum(Partial):
    """The sums over `axes` of the stored values: no zero point is subtracted. Keeps every axis."""

    axes: tuple[int, ...]

    def infer(self, operands: Types) -> Types:
        require(bool(operands), "it needs an operand")
        x, dtype = operands[0], total_dtype(operands[0])
        require_axes(self.axes, x.rank)
        require(dtype is not None, "it sums only float32, float64 and quantised int8")
        shape = tuple(1 if axis in self.axes else dim for axis, dim in enumerate(x.shape))
        return self.checked(operands, 1, TensorType(dtype or x.dtype, shape))

    def sums(self, operands: Types) -> tuple[Cut, ...]:
        axes = () if self.carried else self.axes
        return tuple(Cut(operands[0].static_shape[axis], (Reach(axis),)) for axis in axes)


@dataclass(frozen=True)
class PartialMatMul(Partial):
    """`(a - a's zero point) @ (b - b's zero point)` of quantised int8, shaped as for `MatMul`."""

    def infer(self, operands: Types) -> Types:
        require(len(operands) >= 2, "it needs two operands")
        a, b = operands[:2]
        require(
            all(t.dtype is DType.INT8 and t.quantisation and t.rank >= 2 for t in (a, b)),
            "its operands must be quantised int8, with at least two axes",
        )
        require(a.shape[-1] == b.shape[-2], "its inner dimensions differ")
        shape = (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        return self.checked(operands, 2, TensorType(DType.INT32, shape))

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return element_count(results[0]) * operands[0].static_shape[-1]

    def sums(self, operands: Types) -> tuple[Cut, ...]:
        a, b = operands[:2]
        depth = Cut(a.static_shape[-1], (Reach(a.rank - 1), Reach(b.rank - 2)))
        return () if self.carried else (depth,)


@dataclass(frozen=True)
class Finish(Op):
    """The result of `whole` on operands of the types `summed`, given the totals of its sum.

    `whole` is a sum, a mean or a global average pool, after `PartialSum`, or a `MatMul`, after
    `PartialMatMul`. The operands are the totals, one for each element of the result and in the
    same order, and then the bias, if `whole` has one.
    """

    whole: Op
    summed: tuple[TensorType, ...]

    def infer(self, operands: Types) -> Types:
        (result,) = self.whole.infer(self.summed)
        stage = self.whole.finish(self.summed, result) if self.whole.sums(self.summed) else None
        require(stage is not None, f"{self.whole.kind} has no totals to finish")
        rest = tuple(self.summed[index] for index in stage.operands) if stage else ()
        require_count(operands, 1 + len(rest))
        require(
            operands[0].dtype is total_dtype(self.summed[0]) and operands[0].size == result.size,
            "it needs a total for each element of its result",
        )
        require(
            [(t.dtype, t.shape) for t in operands[1:]] == [(t.dtype, t.shape) for t in rest],
            "its bias must be that of the whole operator",
        )
        return (result,)

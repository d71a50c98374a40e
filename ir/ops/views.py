"""Operators that only pick or rearrange elements, which strides can often do with no copy."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate

from ir.cuts import Cut, Reach, broadcast_reach
from ir.dims import Dim, Shape, ceildiv, fixed, lower, maximum, minimum, product, upper
from ir.layout import Layout, reshaped_strides
from ir.op import (
    JoinOp,
    Op,
    Permuted,
    Types,
    ViewOp,
    broadcast_shapes,
    in_order,
    require,
    require_axes,
    require_count,
    require_same_dtype,
)
from ir.types import TensorType


@dataclass(frozen=True)
class Identity(ViewOp):
    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        return operands

    def result_layouts(self, operand: TensorType, layout: Layout) -> tuple[Layout, ...]:
        return (layout,)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        return Cut(result.static_shape[axis], (Reach(axis),))

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return Permuted(self, (True,))

    def is_idle(self, operands: Types) -> bool:
        return True


class Transfer(Identity):
    """A copy that is always made, since its purpose is to be in another memory."""


@dataclass(frozen=True)
class Reshape(ViewOp):
    shape: tuple[Dim, ...]

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        require(
            product(self.shape) == operands[0].size,
            f"the shape {list(self.shape)} holds another number of elements",
        )
        return (operands[0].with_shape(self.shape),)

    def result_layouts(self, operand: TensorType, layout: Layout) -> tuple[Layout, ...] | None:
        strides = reshaped_strides(operand.shape, layout.strides, self.shape, operand.itemsize)
        return None if strides is None else (Layout(layout.offset, strides),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        old, new = operands[0].static_shape, result.static_shape
        for source in reversed(range(len(old))):
            if math.prod(old[:source]) == math.prod(new[:axis]):
                read, per = math.prod(new[axis + 1 :]), math.prod(old[source + 1 :])
                grain = per // math.gcd(read, per)
                return Cut(new[axis], (Reach.scaled(source, read, per),), grain)
        return None

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        return Reshape(resized(self.shape, axis, stop - start))

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        moved = [axis for axis in order if operands[0].shape[axis] != 1]
        return Permuted(self, (True,), results=False) if moved == sorted(moved) else None

    def is_idle(self, operands: Types) -> bool:
        return self.shape == operands[0].shape

    def composed(self, earlier: Op) -> Op | None:
        return self if isinstance(earlier, Reshape) else None


@dataclass(frozen=True)
class Transpose(ViewOp):
    """Axis `i` of the result is axis `permutation[i]` of the operand."""

    permutation: tuple[int, ...]

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        require(
            sorted(self.permutation) == list(range(operands[0].rank)),
            f"{list(self.permutation)} is not a permutation of its axes",
        )
        return (operands[0].with_shape(operands[0].shape[axis] for axis in self.permutation),)

    def result_layouts(self, operand: TensorType, layout: Layout) -> tuple[Layout, ...]:
        return (Layout(layout.offset, tuple(layout.strides[axis] for axis in self.permutation)),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        return Cut(result.static_shape[axis], (Reach(self.permutation[axis]),))

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        op = Transpose(tuple(map(order.index, self.permutation)))
        return Permuted(op, (True,), results=False)

    def is_idle(self, operands: Types) -> bool:
        return self.permutation == tuple(sorted(self.permutation))

    def composed(self, earlier: Op) -> Op | None:
        if not isinstance(earlier, Transpose):
            return None
        return Transpose(in_order(earlier.permutation, self.permutation))


@dataclass(frozen=True)
class Slice(ViewOp):
    """On each axis, `sizes` elements from `starts` on, `steps` apart. No steps means all ones."""

    starts: tuple[Dim, ...]
    sizes: tuple[Dim, ...]
    steps: tuple[int, ...] = ()

    @staticmethod
    def along(shape: Shape, axis: int, start: Dim, stop: Dim) -> "Slice":
        starts = tuple(start if each == axis else 0 for each in range(len(shape)))
        return Slice(starts, (*shape[:axis], stop - start, *shape[axis + 1 :]))

    @property
    def all_steps(self) -> tuple[int, ...]:
        return self.steps or (1,) * len(self.starts)

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        shape = operands[0].shape
        require(
            len(self.starts) == len(self.sizes) == len(self.all_steps) == len(shape),
            "it needs a start, a size and a step for each axis",
        )
        for axis, step in enumerate(self.all_steps):
            first, size = self.starts[axis], self.sizes[axis]
            ends = (first, first + (size - 1) * step)
            # With bounded dimensions this rejects only what is always wrong. The rest is
            # checked when the graph is specialised.
            inside = all(upper(end) >= 0 > lower(end - shape[axis]) for end in ends)
            require(step != 0 and (size == 0 or inside), f"it reaches outside axis {axis}")
        return (operands[0].with_shape(self.sizes),)

    def result_layouts(self, operand: TensorType, layout: Layout) -> tuple[Layout, ...]:
        offset = layout.offset
        if 0 not in self.sizes:
            for start, stride in zip(self.starts, layout.strides, strict=True):
                offset += start * stride
        axes = zip(layout.strides, self.all_steps, self.sizes, strict=True)
        strides = (stride if size in (0, 1) else stride * step for stride, step, size in axes)
        return (Layout(offset, tuple(strides)),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        first, step = fixed(self.starts[axis]), self.all_steps[axis]
        if step < 0:
            return None
        return Cut(result.static_shape[axis], (Reach(axis, step, first, first),))

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        sizes = resized(self.sizes, axis, stop - start)
        return replace(self, starts=resized(self.starts, axis, 0), sizes=sizes)

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        starts, sizes = in_order(self.starts, order), in_order(self.sizes, order)
        return Permuted(Slice(starts, sizes, self.steps and in_order(self.steps, order)), (True,))

    def is_idle(self, operands: Types) -> bool:
        return self.sizes == operands[0].shape and set(self.all_steps) <= {1}


@dataclass(frozen=True)
class Split(ViewOp):
    axis: int
    sizes: tuple[Dim, ...]

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (whole,) = operands
        require_axes([self.axis], whole.rank)
        require(
            bool(self.sizes) and sum(self.sizes) == whole.shape[self.axis],
            f"the sizes {list(self.sizes)} don't add up to axis {self.axis}",
        )
        return tuple(whole.with_shape(resized(whole.shape, self.axis, n)) for n in self.sizes)

    def result_layouts(self, operand: TensorType, layout: Layout) -> tuple[Layout, ...]:
        return _parts(layout, self.axis, self.sizes)

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return Permuted(replace(self, axis=order.index(self.axis)), (True,))


@dataclass(frozen=True)
class Broadcast(ViewOp):
    shape: tuple[Dim, ...]

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        require(
            broadcast_shapes(operands[0].shape, self.shape) == self.shape,
            f"it can't be broadcast to {list(self.shape)}",
        )
        return (operands[0].with_shape(self.shape),)

    def result_layouts(self, operand: TensorType, layout: Layout) -> tuple[Layout, ...]:
        added = len(self.shape) - operand.rank
        axes = zip(operand.shape, self.shape[added:], layout.strides, strict=True)
        kept = (stride if old == new else 0 for old, new, stride in axes)
        return (Layout(layout.offset, (*(0,) * added, *kept)),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        reads = broadcast_reach(operands[0].shape, result.rank, axis)
        return Cut(result.static_shape[axis], (reads,))

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        return Broadcast(resized(self.shape, axis, stop - start))


@dataclass(frozen=True)
class Concat(JoinOp):
    axis: int

    def infer(self, operands: Types) -> Types:
        require(bool(operands), "it needs at least one operand")
        require_same_dtype(operands)
        first = operands[0]
        require_axes([self.axis], first.rank)
        others = {(each.rank, resized(each.shape, self.axis, 0)) for each in operands}
        require(len(others) == 1, f"its operands may differ only along axis {self.axis}")
        total = sum(each.shape[self.axis] for each in operands)
        return (first.with_shape(resized(first.shape, self.axis, total)),)

    def operand_layouts(self, operands: Types, layout: Layout) -> tuple[Layout, ...]:
        return _parts(layout, self.axis, tuple(each.shape[self.axis] for each in operands))

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        if axis == self.axis:
            return None
        return Cut(result.static_shape[axis], (Reach(axis),) * len(operands))

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return Permuted(replace(self, axis=order.index(self.axis)), (True,) * len(operands))

    def is_idle(self, operands: Types) -> bool:
        return len(operands) == 1


def clamped_range(dim: Dim, begin: Dim, end: Dim, step: int) -> tuple[Dim, Dim]:
    """A slice's first index and count. Negative ends count from the end, and both are clamped."""
    begin, end = (each + dim if each < 0 else each for each in (begin, end))
    last = dim if step > 0 else dim - 1
    begin = minimum(maximum(begin, 0), last)
    end = minimum(maximum(end, 0 if step > 0 else -1), last)
    count = maximum(ceildiv(end - begin if step > 0 else begin - end, abs(step)), 0)
    return (0 if count == 0 else begin), count


def resized(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _parts(whole: Layout, axis: int, sizes: Shape) -> tuple[Layout, ...]:
    starts = accumulate(sizes[:-1], initial=0)
    return tuple(Layout(whole.offset + at * whole.strides[axis], whole.strides) for at in starts)

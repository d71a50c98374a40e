"""The tensors that a C kernel is given: strided views of planned memory, or of constants."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ir.cases import Size
from ir.dims import fixed_shape
from ir.dtypes import Array, DType
from ir.layout import Layout, dense_strides, is_dense, same_strides
from passes.plan import Role
from planner.formats.pages import release_pages

Extents = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class AddressSpace:
    """A part of the arena, the state, or one of the caller's inputs or outputs."""

    role: Role
    index: int = 0


@dataclass(frozen=True, slots=True)
class Constant:
    """Read-only data. It is made once for each key, however many steps use it."""

    key: Hashable
    name: str = field(compare=False)
    make: Callable[[], Array] = field(compare=False)
    is_original: bool = field(default=False, compare=False)
    """It is one of the model's own arrays, and no kernel reads past its end."""


@dataclass(frozen=True, slots=True)
class Operand:
    base: AddressSpace | Constant
    dtype: DType
    shape: Extents
    strides: Extents
    """In elements."""
    byte_offset: int = 0

    @staticmethod
    def dense(
        base: AddressSpace | Constant, dtype: DType, shape: Extents, byte_offset: int = 0
    ) -> Operand:
        return Operand(base, dtype, shape, fixed_shape(dense_strides(shape)), byte_offset)

    @property
    def itemsize(self) -> int:
        return self.dtype.storage.itemsize

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def is_dense(self) -> bool:
        return is_dense(self.shape, self.strides)

    @property
    def span(self) -> tuple[int, int]:
        """The elements `[first, stop)` that it reaches, counted from its own first."""
        ends = [(dim - 1) * stride for dim, stride in zip(self.shape, self.strides, strict=True)]
        return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends) + 1

    @property
    def layout(self) -> Layout:
        return Layout(self.byte_offset, tuple(stride * self.itemsize for stride in self.strides))

    def at(self, shape: Extents, layout: Layout) -> Operand:
        """Another view of the same base. The layout is in bytes."""
        offset, *strides = fixed_shape((layout.offset, *layout.strides))
        steps = tuple(stride // self.itemsize for stride in strides)
        return Operand(self.base, self.dtype, shape, steps, offset)

    def is_same_view(self, other: Operand) -> bool:
        return (self.base, self.byte_offset) == (other.base, other.byte_offset) and same_strides(
            self.shape, self.strides, other.strides
        )

    def transposed(self, axes: Sequence[int | None]) -> Operand:
        """With these axes, in this order. None is a new axis of one element."""
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        strides = tuple(0 if axis is None else self.strides[axis] for axis in axes)
        return Operand(self.base, self.dtype, shape, strides, self.byte_offset)

    def sliced(self, axis: int, picked: range) -> Operand:
        return self.part(axis, picked.start, len(picked), picked.step)

    def part(self, axis: int, start: int, count: int, step: int = 1) -> Operand:
        """As `sliced`, for sizes that may vary, which no range can hold."""
        shape, strides = list(self.shape), list(self.strides)
        moved = start * strides[axis] * self.itemsize if count else 0
        shape[axis] = count
        strides[axis] *= step if count > 1 else 1
        return Operand(self.base, self.dtype, (*shape,), (*strides,), self.byte_offset + moved)

    def broadcast(self, shape: Extents) -> Operand:
        kept = (0 if dim == 1 else s for dim, s in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*(0,) * (len(shape) - len(self.shape)), *kept))

    def values(self) -> Array:
        """The elements of a constant. One that is stored transposed is seldom copied for this."""
        assert isinstance(self.base, Constant)
        stored, start = self.base.make(), self.byte_offset // self.itemsize
        if not stored.flags.c_contiguous and not self.is_empty and self.span[0] == 0:
            moves = (s * (dim > 1) for dim, s in zip(self.shape, self.strides, strict=True))
            places = np.transpose(np.unravel_index([start, *moves], stored.shape))
            corner, steps = places[0], places[1:]
            # It is a view of what is stored unless it runs off the end of an axis, into the next.
            if np.all(corner + np.subtract(self.shape, 1) @ steps < stored.shape):
                first = stored[*(slice(index, None) for index in corner)]
                strides = (steps @ stored.strides).tolist()
                return as_strided(first, self.shape, strides, writeable=False)
        first = np.ascontiguousarray(stored).reshape(-1)[start:]
        return as_strided(first, self.shape, fixed_shape(self.layout.strides), writeable=False)

    def whole(self) -> Operand:
        """For a kernel that assumes dense strides. A contract can't ask those of a constant."""
        if isinstance(self.base, AddressSpace) or self.is_dense:
            return self
        return Operand.dense(self.packed(np.ascontiguousarray).base, self.dtype, self.shape)

    def packed(self, pack: Callable[..., Array], *arguments: Hashable) -> Operand:
        """The constant `pack(values, *arguments)`, which kernels address by their own rules."""
        assert isinstance(self.base, Constant)
        # A constant is made later, when no size that varies can be asked for its value.
        shape, strides = tuple(map(int, self.shape)), tuple(map(int, self.strides))
        source = self.base
        part = Operand(source, self.dtype, shape, strides, int(self.byte_offset))
        arguments = tuple(int(each) if isinstance(each, Size) else each for each in arguments)

        def make() -> Array:
            packed = pack(part.values(), *arguments)
            if source.is_original:
                release_pages(source.make())
            return packed

        constant = Constant((part, pack, arguments), self.base.name, make)
        return Operand(constant, self.dtype, (), ())


def array_operand(name: str, value: Array) -> Operand:
    """For an array that outlives the generator. It is stored densely, but never broadcast."""
    distinct = value[*(slice(None, 1 if step == 0 else None) for step in value.strides), ...]
    key = (distinct.ctypes.data, distinct.shape, distinct.strides, distinct.dtype)
    constant = Constant(key, name, lambda: distinct, is_original=True)
    return Operand.dense(constant, DType.of(value.dtype), distinct.shape).broadcast(value.shape)


def table(name: str, values: Sequence[float], dtype: DType) -> Operand:
    """A constant that the generator has computed."""
    data = np.asarray(values).astype(dtype.numpy)
    return Operand.dense(Constant((data.tobytes(), dtype), name, lambda: data), dtype, data.shape)


def merged(operands: Sequence[Operand], kept: int = 0) -> list[Operand]:
    """Operands of one shape, with as few axes as visit the same elements in the same order.

    The last `kept` axes stay as they are.
    """
    shape, count = operands[0].shape, len(operands[0].shape) - kept
    axes: list[tuple[int, Extents]] = []
    for axis, dim in enumerate(shape):
        strides = tuple(each.strides[axis] for each in operands)
        if axis >= count:
            axes.append((dim, strides))
        elif axes and axes[-1][1] == tuple(dim * stride for stride in strides):
            axes[-1] = (axes[-1][0] * dim, strides)
        elif dim != 1:
            axes.append((dim, strides))
    fewer = tuple(dim for dim, _ in axes)
    return [
        replace(each, shape=fewer, strides=tuple(strides[index] for _, strides in axes))
        for index, each in enumerate(operands)
    ]


def with_rank(operands: Sequence[Operand], rank: int) -> Iterator[list[Operand]]:
    """Operands that share their leading axes, in as many pieces of `rank` axes as it takes."""
    extra = len(operands[0].shape) - rank
    axes = [axis if axis >= 0 else None for axis in range(extra, extra + rank)]
    if extra > 0:
        # Each position of an extra axis gets a call of its own, so those that vary are kept.
        shape = operands[0].shape
        order = sorted(range(len(shape) - 2), key=lambda axis: isinstance(shape[axis], Size))
        operands = [each.transposed([*order, -2, -1]) for each in operands]
    for index in itertools.product(*map(range, operands[0].shape[: max(extra, 0)])):
        parts = list(operands)
        for axis, position in enumerate(index):
            parts = [each.sliced(axis, range(position, position + 1)) for each in parts]
        yield [each.transposed(axes) for each in parts]

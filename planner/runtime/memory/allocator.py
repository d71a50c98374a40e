"""One tensor's binding to memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import DTypeLike

from ir.dims import fixed_shape, lower
from ir.dtypes import Array, DType
from ir.errors import BindingError, StorageError
from ir.layout import dense_strides
from ir.types import TensorType
from planner.runtime.memory.arrays import extent, storage_shape, whole_numbers
from planner.runtime.memory.region import (
    DEFAULT_ALIGNMENT,
    Region,
    Storage,
    as_region,
    check_alignment,
)
from planner.runtime.memory.statistics import Statistics


class TensorAllocator:
    """A tensor of a fixed type, which is bound to memory or is a part of another tensor.

    A root is dense. It is bound by `allocate`, `bind` or `import_memory`, or by its `MemoryGroup`.
    """

    __slots__ = (
        "_alignment",
        "_byte_offset",
        "_byte_strides",
        "_is_managed",
        "_is_owner",
        "_locks",
        "_parent",
        "_region",
        "_version",
        "name",
        "type",
    )

    def __init__(
        self,
        shape: Iterable[int] | TensorType,
        dtype: DType | DTypeLike = "float32",
        *,
        name: str = "tensor",
        alignment: int | None = None,
    ) -> None:
        """By default its own memory is aligned to 64 bytes, and other memory to its elements."""
        if not isinstance(shape, TensorType):
            dims = whole_numbers(shape, "the shape")
            storage_shape(DType.of(dtype), dims)
            shape = TensorType(DType.of(dtype), dims)
        self.type = shape
        self.name = name
        self._alignment = None if alignment is None else check_alignment(alignment)
        self._parent: TensorAllocator | None = None
        """The root, however deeply a sub-tensor is nested."""
        self._region: Region | None = None
        self._byte_offset = 0
        """Of a root in its region, or of a sub-tensor in its root."""
        self._byte_strides: tuple[int, ...] | None = None
        self._is_managed = False
        self._is_owner = False
        self._locks = 0
        self._version = 0
        """Changes whenever a root is bound or freed."""

    @property
    def root(self) -> TensorAllocator:
        return self._parent or self

    @property
    def region(self) -> Region | None:
        return self.root._region

    @property
    def is_bound(self) -> bool:
        return self.region is not None

    @property
    def byte_strides(self) -> tuple[int, ...]:
        if self._byte_strides is None:
            return fixed_shape(dense_strides(self.type.storage_shape, self.type.itemsize))
        return self._byte_strides

    @property
    def array(self) -> Array:
        """The elements where they are now. `lock` also keeps them there."""
        root, region = self.root, self.region
        if region is None:
            raise BindingError(f"{self.name} is not bound. Allocate, bind or import {root.name}.")
        if region.kind is Storage.CONSTANT and self._is_all_of(region._live()):
            return region._live()
        if root._alignment:
            # The region may have been re-pointed, or have grown, since it was bound.
            root._require_aligned(region.address + root._byte_offset)
        offset = self._byte_offset + (root._byte_offset if self._parent else 0)
        return region.typed(self.type.dtype, self.type.static_shape, offset, self._byte_strides)

    @contextmanager
    def lock(self) -> Iterator[Array]:
        """The elements, which can't be freed, rebound or moved until the block ends."""
        array, root = self.array, self.root
        assert root._region is not None
        root._locks += 1
        try:
            with root._region._locked():
                yield array
        finally:
            root._locks -= 1

    def allocate(self, statistics: Statistics | None = None) -> None:
        """Bind to aligned memory of its own."""
        self._require_unmanaged("allocate memory for")
        region = Region.allocate(
            self.type.static_shape,
            self.type.dtype,
            alignment=self._alignment or DEFAULT_ALIGNMENT,
            statistics=statistics,
        )
        self._attach(region, 0, is_owner=True)

    def bind(self, region: Region, byte_offset: int = 0) -> None:
        """Bind to a planned offset in a region, which stays the caller's to release."""
        self._require_unmanaged("bind")
        self._attach(as_region(region), whole_numbers([byte_offset], "the offset")[0])

    def import_memory(self, memory: Any) -> None:
        """Bind to the caller's buffer, with no copy. An adopted `Region` is released by `free`."""
        self._require_unmanaged("import memory for")
        region = as_region(memory)
        self._attach(region, 0, is_owner=region.kind is Storage.ADOPTED)

    def free(self) -> None:
        """Unbind it and its sub-tensors, and release the memory if it is its own."""
        self._require_root("free")
        self._require_unlocked()
        if self._region is not None and self._is_owner:
            self._region.release()
        self._unbind()

    def sub_tensor(
        self, coordinates: Sequence[int], shape: Sequence[int], *, name: str | None = None
    ) -> TensorAllocator:
        """The box of `shape` that starts at `coordinates`, on the same bytes and strides.

        A shape of lower rank covers the last axes. It follows this tensor when that is rebound.
        """
        starts, sizes = whole_numbers(coordinates, "the start"), whole_numbers(shape, "the shape")
        whole = self.type.static_shape
        if self.type.dtype.is_packed:
            raise BindingError(f"{self.name} is packed, so it has no sub-tensors. Unpack it first.")
        if len(sizes) > len(whole) or len(starts) != len(whole):
            raise BindingError(
                f"{self.name} has rank {len(whole)}. "
                f"Give {len(whole)} coordinates, and a shape of no higher rank."
            )
        dropped = len(whole) - len(sizes)
        box = zip(starts, (1,) * dropped + sizes, whole, strict=True)
        if not all(0 <= start <= start + size <= dim for start, size, dim in box):
            raise BindingError(
                f"a sub-tensor of shape {list(sizes)} at {list(starts)} is outside {self.name}, "
                f"which is {self.type}. Move it, or make it smaller."
            )
        strides = self.byte_strides
        offset = sum(start * stride for start, stride in zip(starts, strides, strict=True))
        part = self.type.with_shape(sizes)
        return self._view(part, offset, strides[dropped:], name or f"{self.name}{list(starts)}")

    def __eq__(self, other: object) -> bool:
        """Equal when both are the same elements of the same buffer and owner."""
        if not isinstance(other, TensorAllocator):
            return NotImplemented
        return self is other or (self.is_bound and self._identity() == other._identity())

    def __repr__(self) -> str:
        return f"<TensorAllocator {self.name}: {self.type}, {self.region or 'unbound'}>"

    def _identity(self) -> tuple[object, ...]:
        offset = self._byte_offset + (self.root._byte_offset if self._parent else 0)
        return self.region, self.type, offset, self.byte_strides

    def _view(
        self, type_: TensorType, byte_offset: int, byte_strides: tuple[int, ...], name: str
    ) -> TensorAllocator:
        """A sub-tensor of any type and strides, as a plan's views are."""
        view = TensorAllocator(type_, name=name)
        view._parent, view._byte_strides = self.root, byte_strides
        view._byte_offset = byte_offset + (self._byte_offset if self._parent else 0)
        shape = fixed_shape(type_.storage_shape)
        start, stop = extent(shape, view._byte_offset, byte_strides, type_.itemsize)
        if start < 0 or stop > self.root.type.nbytes:
            raise BindingError(f"{name} is outside {self.root.name}. Compile the plan again.")
        return view

    def _is_all_of(self, value: Array) -> bool:
        """Whether this is a constant as it was given, which may have any strides."""
        is_alike = value.shape == self.type.storage_shape and value.dtype == self.type.dtype.storage
        return is_alike and self._parent is None

    def _attach(self, region: Region, byte_offset: int, is_owner: bool = False) -> None:
        # A root for the caller's memory has a bounded size. Its sub-tensors are checked on access.
        nbytes = self.type.nbytes if self.type.is_static else lower(self.type.size)
        if self.type.dtype.is_object != region._live().dtype.hasobject:
            raise StorageError(
                f"{self.name} is {self.type}, and strings and objects never share memory with "
                "raw bytes. Use allocate()."
            )
        if byte_offset < 0 or byte_offset + nbytes > region.nbytes:
            raise StorageError(
                f"{self.name} needs {nbytes:,} bytes at offset {byte_offset:,}, "
                f"but the memory has {region.nbytes:,}. Give a larger buffer."
            )
        self._require_aligned(region.address + byte_offset)
        if region is self._region:
            self._require_unlocked()
            is_owner, self._is_owner = self._is_owner, False
        self.free()
        self._region, self._byte_offset, self._is_owner = region, byte_offset, is_owner

    def _unbind(self) -> None:
        self._region, self._is_owner = None, False
        self._version += 1

    def _require_aligned(self, address: int) -> None:
        alignment = max(self._alignment or 1, self.type.dtype.storage.alignment)
        if address % alignment and lower(self.type.size):
            raise StorageError(f"{self.name} is misaligned. Align its memory to {alignment} bytes.")

    def _require_root(self, action: str) -> None:
        if self._parent is not None:
            raise BindingError(f"can't {action} the sub-tensor {self.name}. Use its root.")

    def _require_unmanaged(self, action: str) -> None:
        self._require_root(action)
        if self._is_managed:
            raise BindingError(
                f"can't {action} {self.name}, since a memory group puts it in an arena. "
                "Acquire the group instead."
            )

    def _require_unlocked(self) -> None:
        if self._locks:
            raise BindingError(f"{self.name} is locked. Free or rebind it after the lock ends.")

"""Bytes, and who owns them."""

from __future__ import annotations

import ctypes
import logging
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from ir.dims import fixed_shape
from ir.dtypes import Array, DType
from ir.errors import LimitError, StorageError
from ir.layout import dense_strides
from planner.runtime.memory.arrays import (
    address_of,
    extent,
    shared_array,
    storage_shape,
    whole_numbers,
)
from planner.runtime.memory.statistics import Statistics

DEFAULT_ALIGNMENT = 64

_log = logging.getLogger("planner.runtime")


class Storage(StrEnum):
    OWNED = "owned"
    BORROWED = "borrowed"
    PLANNED = "planned"
    """A part of another region."""
    CONSTANT = "constant"
    ADOPTED = "adopted"


class Region:
    """A run of bytes, or of strings or objects. Make one with a class method, or with `part`."""

    def __init__(self, kind: Storage, memory: Array, owner: object = None) -> None:
        self.kind = kind
        self.owner = owner
        """For adopted memory, whoever allocated it. For a part, the whole region."""
        self._memory: Array | None = memory
        """Flat, of bytes or of objects. A constant keeps its own shape and strides."""
        self._nbytes = memory.nbytes
        self._address = address_of(memory)
        self._version = 0
        """Changes whenever the arrays made from this region stop being its memory."""
        self._locks = 0
        self._release: weakref.finalize[..., Array] | None = None
        self._uncount: Callable[[], object] | None = None
        self._constant: object = None
        self._dtype = DType.UINT8
        self._alignment = DEFAULT_ALIGNMENT
        self._statistics: Statistics | None = None

    @classmethod
    def allocate(
        cls,
        count: int | Iterable[int],
        dtype: DType | DTypeLike = "uint8",
        *,
        alignment: int = DEFAULT_ALIGNMENT,
        statistics: Statistics | None = None,
    ) -> Region:
        """Own memory for `count` elements, or for a shape. Strings start empty, objects None."""
        element = DType.of(dtype)
        nbytes = math.prod(storage_shape(element, count)) * element.storage.itemsize
        region = cls(Storage.OWNED, _allocate(nbytes, element, check_alignment(alignment)))
        region._dtype, region._alignment = element, alignment
        region._count_in(statistics)
        return region

    @classmethod
    def borrow(cls, buffer: Any) -> Region:
        """Use the caller's contiguous memory, through the buffer protocol or DLPack."""
        return cls(Storage.BORROWED, _flat(buffer))

    @classmethod
    def constant(cls, value: Any) -> Region:
        """A read-only tensor, scalar, tuple of numbers, or string. An array isn't copied."""
        region = cls(Storage.CONSTANT, _constant_array(value))
        region._constant = value if isinstance(value, str | tuple | int | float) else region._memory
        return region

    @classmethod
    def adopt(
        cls,
        memory: Any,
        nbytes: int | None = None,
        *,
        release: Callable[[], object],
        owner: object = None,
    ) -> Region:
        """Take over a buffer, or `nbytes` at an address. `release` is called exactly once.

        That is on `release()`, when nothing refers to the memory any more, or now if it is refused.
        """
        if not callable(release):
            raise StorageError(f"release is {release!r}. Give a function that frees the memory.")
        try:
            flat = _foreign_bytes(memory, nbytes)
        except BaseException:
            _give_back(release)
            raise
        region = cls(Storage.ADOPTED, flat, owner)
        region._release = weakref.finalize(flat, _give_back, release)
        return region

    def part(self, byte_offset: int, nbytes: int) -> Region:
        """Planned storage: some of this region's bytes. It ends when they move or are released."""
        start, count = whole_numbers((byte_offset, nbytes), "the offset and size")
        self._require_inside(start, start + count)
        part = Region(Storage.PLANNED, self.typed("uint8", count, start), self)
        part._version = self._version
        return part

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @property
    def capacity(self) -> int:
        """The most bytes that `resize` can give without moving."""
        return 0 if self._memory is None else self._memory.nbytes

    @property
    def address(self) -> int:
        return self._address

    @property
    def is_writable(self) -> bool:
        return bool(self._live().flags.writeable)

    @property
    def value(self) -> Any:
        """A constant, as the tensor, scalar, tuple or string that it was given as."""
        self._require_kind("has no constant value", "Read it with typed().", Storage.CONSTANT)
        return self._constant

    def typed(
        self,
        dtype: DType | DTypeLike,
        shape: int | Iterable[int],
        byte_offset: int = 0,
        byte_strides: Sequence[int] | None = None,
    ) -> Array:
        """An array on these bytes, with no copy. A packed dtype gives its flat bytes."""
        element, memory = DType.of(dtype), self._live()
        stored, dims = element.storage, storage_shape(element, shape)
        if byte_strides is None:
            byte_strides = fixed_shape(dense_strides(dims, stored.itemsize))
        (offset,) = whole_numbers([byte_offset], "the offset")
        strides = whole_numbers(byte_strides, "the list of strides")
        if len(strides) != len(dims):
            raise StorageError(f"{len(dims)} axes have {len(strides)} strides. Give one for each.")
        if element.is_object != memory.dtype.hasobject:
            raise StorageError(
                f"this region can't be read as {element}: strings and objects never live in raw "
                f"bytes. Use Region.allocate(count, '{element}')."
            )
        if 0 in dims:
            return np.empty(dims, stored)
        self._require_inside(*extent(dims, offset, strides, stored.itemsize))
        if math.gcd(self._address + offset, *strides) % stored.alignment:
            raise StorageError(
                f"{element} at offset {offset} with strides {list(strides)} is misaligned. "
                f"Make its address and strides multiples of {stored.alignment}."
            )
        if not memory.flags.c_contiguous:
            raise StorageError("this constant is not contiguous. Read it with value.")
        if element.is_object:
            return as_strided(memory.reshape(-1)[offset // stored.itemsize :], dims, strides)
        return np.ndarray(dims, stored, memory, offset, strides)

    def write(self, data: Any, byte_offset: int = 0) -> None:
        """Copy the bytes of a contiguous buffer in."""
        if not self.is_writable:
            raise StorageError(f"this {self.kind} region is read-only. Write to a copy of it.")
        source = Region.borrow(data)
        self.typed("uint8", source.nbytes, byte_offset)[...] = source.typed("uint8", source.nbytes)

    def resize(self, nbytes: int) -> None:
        """Change the size within the capacity. Owned storage also grows, keeping its contents."""
        (nbytes,) = storage_shape(DType.UINT8, [nbytes])
        if self.kind is Storage.CONSTANT:
            raise StorageError("a constant region can't be resized. Copy it into an owned one.")
        memory = self._live()
        self._require_unlocked("resized")
        if nbytes % memory.itemsize:
            raise StorageError(f"a region of objects is sized in multiples of {memory.itemsize}.")
        if nbytes > self.capacity:
            problem = f"holds at most {self.capacity:,} bytes, not {nbytes:,}"
            self._require_kind(problem, "Only owned storage grows.", Storage.OWNED)
            grown = _allocate(nbytes, self._dtype, self._alignment)
            grown[: memory.size] = memory
            self.release()
            self._point_at(grown)
            self._count_in(self._statistics)
        self._nbytes = nbytes

    def repoint(self, buffer: Any) -> None:
        """Borrow other memory instead. The tensors that are bound to this region follow."""
        self._require_kind("can't be re-pointed", "Only borrowed storage can.", Storage.BORROWED)
        self._require_unlocked("re-pointed")
        self._point_at(_flat(buffer))

    def release(self) -> None:
        """Give the memory up. Doing so again does nothing. A failed callback is logged."""
        self._require_unlocked("released")
        self._point_at(None)
        for finalizer in (self._uncount, self._release):
            if finalizer is not None:
                finalizer()

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __eq__(self, other: object) -> bool:
        """Constants are equal by value, and other regions when they are the same memory."""
        if not isinstance(other, Region):
            return NotImplemented
        mine, theirs, kinds = self._memory, other._memory, {self.kind, other.kind}
        if self is other or mine is None or theirs is None:
            return self is other
        if Storage.CONSTANT in kinds:
            alike = len(kinds) == 1 and type(self._constant) is type(other._constant)
            return alike and mine.dtype == theirs.dtype and np.array_equal(mine, theirs)
        same_owner = kinds != {Storage.ADOPTED} or self.owner is other.owner
        return same_owner and (self._address, self._nbytes) == (other._address, other._nbytes)

    def __repr__(self) -> str:
        size = "released" if self._memory is None else f"{self._nbytes:,} bytes"
        return f"<Region, {self.kind}, {size}>"

    @property
    def _whole(self) -> Region:
        """The region whose memory this is, or is a part of."""
        if self.kind is Storage.PLANNED and isinstance(self.owner, Region):
            return self.owner._whole
        return self

    @contextmanager
    def _locked(self) -> Iterator[None]:
        whole = self._whole
        self._locks += 1
        whole._locks += 1
        try:
            yield
        finally:
            self._locks -= 1
            whole._locks -= 1

    def _count_in(self, statistics: Statistics | None) -> None:
        self._statistics = statistics
        if statistics is not None:
            statistics._add(self.capacity)
            self._uncount = weakref.finalize(self, statistics._remove, self.capacity)

    def _disown(self, original: Region | None) -> None:
        """This adopted region wraps the same buffer as `original`, which alone may release it."""
        if self is not original and self._release is not None:
            self._release.detach()
            self.release()

    def _live(self) -> Array:
        if self._memory is None or self._whole._version != self._version:
            raise StorageError(f"this {self.kind} region's memory is gone. Make a new region.")
        return self._memory

    def _point_at(self, memory: Array | None) -> None:
        self._memory = memory
        self._nbytes = 0 if memory is None else memory.nbytes
        self._address = 0 if memory is None else address_of(memory)
        self._version += 1

    def _require_inside(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self._nbytes:
            raise StorageError(
                f"bytes [{start:,}, {stop:,}) are outside a region of {self._nbytes:,} bytes. "
                "Check the offset and the shape, or use a larger region."
            )

    def _require_kind(self, problem: str, remedy: str, kind: Storage) -> None:
        if self.kind is not kind:
            raise StorageError(f"this {self.kind} region {problem}. {remedy}")

    def _require_unlocked(self, action: str) -> None:
        if self._locks:
            raise StorageError(f"this region is in use, and can't be {action}. Unlock it first.")


def as_region(memory: Any) -> Region:
    return memory if isinstance(memory, Region) else Region.borrow(memory)


def check_alignment(alignment: int) -> int:
    (checked,) = whole_numbers([alignment], "the alignment")
    if checked < 1 or checked & (checked - 1):
        raise StorageError(f"the alignment is {checked}. Give a power of two.")
    return checked


def _allocate(nbytes: int, dtype: DType, alignment: int) -> Array:
    try:
        if dtype.is_object:
            first = "" if dtype is DType.STRING else None
            return np.full(nbytes // dtype.storage.itemsize, first, object)
        alignment = max(alignment, dtype.storage.alignment)
        block = np.empty(nbytes + alignment, np.uint8)
    except (MemoryError, ValueError):
        raise LimitError(
            f"this machine can't allocate {nbytes:,} bytes. Free some memory, or ask for less."
        ) from None
    return block[-address_of(block) % alignment :][:nbytes]


def _flat(buffer: Any) -> Array:
    array = shared_array(buffer, "the buffer")
    if not array.flags.c_contiguous:
        raise StorageError("the buffer is not contiguous. Use numpy.ascontiguousarray.")
    flat = array.reshape(-1)
    return flat if flat.dtype.hasobject else flat.view(np.uint8)


def _constant_array(value: Any) -> Array:
    if isinstance(value, str):
        return np.frombuffer(value.encode(errors="surrogatepass"), np.uint8)
    if isinstance(value, tuple | int | float | np.generic):
        items = value if isinstance(value, tuple) else (value,)
        if not all(isinstance(item, int | float | np.generic) for item in items):
            raise StorageError(f"the constant {value!r} holds more than numbers. Give an array.")
        value = np.array(value)
    array = shared_array(value, "the constant").view()
    array.flags.writeable = False
    return array


def _foreign_bytes(memory: Any, nbytes: int | None) -> Array:
    """The bytes as an array that every view of them keeps alive."""
    if isinstance(memory, ctypes.c_void_p | ctypes._Pointer):
        memory = ctypes.cast(memory, ctypes.c_void_p).value
    if memory is None or isinstance(memory, int):
        if (
            not isinstance(nbytes, int | np.integer)
            or not min(nbytes, 1) <= (memory or 0) < 1 << 64
        ):
            raise StorageError(
                f"can't adopt {nbytes} bytes at address {memory}. "
                "Check that the allocation succeeded, and give its size."
            )
        (size,) = storage_shape(DType.UINT8, nbytes)
        memory = (ctypes.c_uint8 * size).from_address(memory or 0) if size else bytearray()
    flat = _flat(memory)
    if flat.dtype.hasobject or nbytes not in (None, flat.nbytes):
        raise StorageError(f"the buffer is not {nbytes or 'raw'} bytes. Check its dtype and size.")
    return np.frombuffer(flat.data, np.uint8)


def _give_back(release: Callable[[], object]) -> None:
    try:
        release()
    except Exception:
        # Other buffers still need releasing, and the error that ended the run matters more.
        _log.exception("an adopted buffer's release callback failed")

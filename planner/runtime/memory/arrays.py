"""Other libraries' memory as numpy arrays, and sizes and extents that can't overflow."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ir.dtypes import Array, DType, pack, unpack
from ir.errors import StorageError
from ir.limits import MAX_RANK, MAX_TENSOR_BYTES, check_limit
from ir.types import TensorType

_PACKED_CHUNK = 8192
"""The elements that are packed at a time, so that the temporaries stay small."""


def shared_array(source: Any, what: str) -> Array:
    """An array on the same memory as `source`, through the buffer protocol or DLPack."""
    if isinstance(source, np.ndarray):
        return np.asarray(source)
    try:
        if hasattr(source, "__dlpack__"):
            return np.from_dlpack(source)
        return np.asarray(memoryview(source))
    except (TypeError, ValueError, BufferError, RuntimeError, NotImplementedError) as error:
        raise StorageError(
            f"{what} is a {type(source).__name__} whose memory can't be shared ({error}). "
            "Give a numpy array, or a CPU object with the buffer protocol or DLPack."
        ) from None


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def whole_numbers(values: Iterable[Any], what: str) -> tuple[int, ...]:
    """Python ints, whose products don't wrap as numpy's do."""
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise StorageError(f"{what} is {values!r}. Give whole numbers.") from None


def storage_shape(dtype: DType, shape: int | Iterable[int]) -> tuple[int, ...]:
    """The shape of the array that holds such a tensor, once its size is checked."""
    dims = whole_numbers(shape if isinstance(shape, Iterable) else [shape], "the shape")
    check_limit("a tensor's rank", len(dims), MAX_RANK)
    if min(dims, default=0) < 0:
        raise StorageError(f"the shape {list(dims)} is negative. Give sizes of 0 or more.")
    span = math.prod(dim or 1 for dim in dims) * dtype.bits // 8
    check_limit("a tensor's size in bytes", span, MAX_TENSOR_BYTES)
    return ((math.prod(dims) * dtype.bits + 7) // 8,) if dtype.is_packed else dims


def extent(
    shape: Sequence[int], byte_offset: int, byte_strides: Sequence[int], itemsize: int
) -> tuple[int, int]:
    """The range of bytes that holds every element."""
    if 0 in shape:
        return 0, 0
    start, stop = byte_offset, byte_offset + itemsize
    for dim, stride in zip(shape, byte_strides, strict=True):
        if stride < 0:
            start += (dim - 1) * stride
        else:
            stop += (dim - 1) * stride
    return start, stop


def transfer(destination: Array, source: Array, dtype: DType) -> None:
    """Copy a tensor. Either array may hold a packed dtype as flat bytes, or as its values."""
    if not dtype.is_packed or destination.dtype == source.dtype:
        np.copyto(destination, source)
        return
    is_packing = source.dtype == dtype.numpy
    values, stored = (source, destination) if is_packing else (destination, source)
    for start in range(0, values.size, _PACKED_CHUNK):
        stop = min(start + _PACKED_CHUNK, values.size)
        part = stored[start * dtype.bits // 8 : (stop * dtype.bits + 7) // 8]
        if is_packing:
            part[...] = pack(values.flat[start:stop], dtype)
        else:
            values.flat[start:stop] = unpack(part, dtype, (stop - start,))


def fresh_copy(stored: Array, type_: TensorType) -> Array:
    """A tensor's values, in a dense array of their own."""
    values = np.empty(type_.static_shape, type_.dtype.numpy)
    transfer(values, stored, type_.dtype)
    return values

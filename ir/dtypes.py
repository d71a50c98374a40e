"""Element types, and the packing of those narrower than a byte."""

import re
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ir.errors import UnsupportedError

Array = NDArray[Any]


class DType(Enum):
    BOOL = "bool"
    INT2 = "int2"
    INT4 = "int4"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT2 = "uint2"
    UINT4 = "uint4"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT4_E2M1 = "float4_e2m1fn"
    FLOAT8_E4M3 = "float8_e4m3fn"
    FLOAT8_E4M3_UZ = "float8_e4m3fnuz"
    FLOAT8_E5M2 = "float8_e5m2"
    FLOAT8_E5M2_UZ = "float8_e5m2fnuz"
    FLOAT8_E8M0 = "float8_e8m0fnu"
    BFLOAT16 = "bfloat16"
    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"
    STRING = "string"
    OBJECT = "object"

    is_native: bool
    """numpy has it, without ml_dtypes."""
    bits: int
    is_packed: bool
    """Several elements share a byte, the first in the lowest bits."""
    is_object: bool
    """The elements are Python objects, which never live in raw bytes."""

    def __init__(self, name: str) -> None:
        self.is_object = name in ("string", "object")
        self.is_native = self.is_object or hasattr(np, name)
        width = re.search("[0-9]+", name)
        self.bits = (
            int(width[0]) if width else 8 * np.dtype(object if self.is_object else name).itemsize
        )
        self.is_packed = self.bits < 8

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of the values, as users see them."""
        if self.is_native:
            return np.dtype(object if self.is_object else self.value)
        # Importing it takes most of a second and 8 MiB, and few models need it.
        import ml_dtypes

        found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self.value))
        return found

    @cached_property
    def storage(self) -> np.dtype[Any]:
        """The dtype of the array that holds the values in memory."""
        return np.dtype(np.uint8) if self.is_packed else self.numpy

    # Enum's own hash runs in Python, and every tensor type's hash needs it.
    __hash__ = object.__hash__

    def __str__(self) -> str:
        return str(self.value)

    @property
    def is_float(self) -> bool:
        return "float" in self.value

    @property
    def is_integer(self) -> bool:
        return "int" in self.value

    @staticmethod
    def of(dtype: "DType | DTypeLike") -> "DType":
        """The element type for one of our names, or for anything that numpy takes as a dtype."""
        if isinstance(dtype, DType):
            return dtype
        try:
            if isinstance(dtype, str) and dtype in DType._value2member_map_:
                return DType(dtype)
            resolved = np.dtype(dtype)
            return DType.STRING if resolved.kind in "UST" else DType(resolved.name)
        except (TypeError, ValueError, SyntaxError):
            known = ", ".join(map(str, DType))
            raise UnsupportedError(f"unknown dtype {dtype!r}. Use one of: {known}.") from None


def pack(values: Array, dtype: DType) -> Array:
    """`values` as they are stored: flat bytes for a packed dtype, otherwise unchanged."""
    if not dtype.is_packed:
        return values
    per_byte = 8 // dtype.bits
    codes = np.zeros(-(-values.size // per_byte) * per_byte, np.uint8)
    codes[: values.size] = values.reshape(-1).view(np.uint8) & ((1 << dtype.bits) - 1)
    shifts = np.arange(0, 8, dtype.bits, dtype=np.uint8)
    packed: Array = np.bitwise_or.reduce(codes.reshape(-1, per_byte) << shifts, axis=1)
    return packed


def unpack(stored: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The inverse of `pack`."""
    if not dtype.is_packed:
        return stored
    shifts = np.arange(0, 8, dtype.bits, dtype=np.uint8)
    codes: Array = (stored[:, None] >> shifts) & np.uint8((1 << dtype.bits) - 1)
    return codes.reshape(-1)[: int(np.prod(shape))].view(dtype.numpy).reshape(shape)

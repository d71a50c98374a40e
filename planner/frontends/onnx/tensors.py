"""Reading a model's constants, as views of the files that hold them wherever that is possible."""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ir.build.builder import constant_tensor
from ir.dtypes import Array, DType
from ir.errors import GraphError, InputError, UnsupportedError
from ir.graph import Tensor
from ir.limits import MAX_FOLDED_BYTES, check_limit
from ir.types import TensorType
from planner.formats.files import MOST_COPIED_BYTES, map_file
from planner.formats.onnx_wire import Payloads
from planner.formats.pages import release_pages
from planner.frontends.onnx.structure import text


def _dtypes() -> dict[int, DType]:
    named = {
        code: helper.tensor_dtype_to_np_dtype(code).name for code in helper.get_all_tensor_dtypes()
    }
    known = {dtype.value: dtype for dtype in DType} | {"object": DType.STRING}
    return {code: known[name] for code, name in named.items() if name in known}


DTYPES = _dtypes()
"""By ONNX's code."""
DTYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        names = {value: name for name, value in onnx.TensorProto.DataType.items()}
        raise UnsupportedError(
            f"the element type {names.get(code, code)} is not supported. "
            "Export the model with another."
        )
    return DTYPES[code]


class TensorReader:
    def __init__(self, folder: Path | None, payloads: Payloads) -> None:
        """External data is read only from inside `folder`."""
        self._folder = folder
        self._payloads = payloads
        self._files: dict[str, memoryview] = {}
        self._copy_up_to = MOST_COPIED_BYTES
        self.read_bytes = 0

    @property
    def data_files(self) -> tuple[Path, ...]:
        return tuple(map(self._locate, self._files))

    def read(self, proto: onnx.TensorProto | onnx.SparseTensorProto, name: str) -> Tensor:
        try:
            if isinstance(proto, onnx.SparseTensorProto):
                return self._read_sparse(proto, name)
            tensor = self._read_dense(proto, name)
            self.read_bytes += tensor.type.nbytes
            return tensor
        except InputError as error:
            raise type(error)(f"constant {name}: {error}") from None

    def _read_dense(self, proto: onnx.TensorProto, name: str) -> Tensor:
        declared = TensorType(dtype_of(proto.data_type), tuple(proto.dims))
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            return Tensor(name, declared, _view(self._external(proto, declared), declared))
        payload = self._payloads.of(proto)
        if payload is None and not proto.HasField("raw_data"):
            return constant_tensor(name, _listed_values(proto, declared), declared.dtype)
        value = _view(memoryview(proto.raw_data) if payload is None else payload, declared)
        # Protobuf puts a payload at any byte, and numpy would copy an unaligned one on every use.
        return Tensor(name, declared, value if value.flags.aligned else _frozen_copy(value))

    def _read_sparse(self, proto: onnx.SparseTensorProto, name: str) -> Tensor:
        values, indices = (self._read_dense(each, name) for each in (proto.values, proto.indices))
        declared = values.type.with_shape(proto.dims)
        check_limit("its dense size in bytes", declared.nbytes, MAX_FOLDED_BYTES)
        if declared.dtype.is_packed or declared.dtype.is_object:
            raise UnsupportedError(f"it is sparse and {declared.dtype}. Store it densely.")
        assert indices.value is not None
        dense = np.zeros(declared.static_shape, declared.dtype.numpy)
        try:
            if indices.type.rank == 1:
                dense.reshape(-1)[indices.value] = values.value
            else:
                dense[tuple(indices.value.T)] = values.value
        except (IndexError, ValueError, TypeError):
            raise GraphError("its indices don't suit its shape. Export the model again.") from None
        return constant_tensor(name, dense)

    def _external(self, proto: onnx.TensorProto, declared: TensorType) -> memoryview:
        entries = {entry.key: text(entry.value) for entry in proto.external_data}
        location = entries.get("location", "")
        if location not in self._files:
            self._files[location] = map_file(self._locate(location), self._copy_up_to)
            # A large model may keep each weight in a small file of its own.
            self._copy_up_to -= len(self._files[location])
        file = self._files[location]
        numbers = entries.get("offset") or "0", entries.get("length") or str(declared.nbytes)
        if not all(each.isdecimal() and len(each) < 20 for each in numbers):
            raise InputError(f"its offset and length in {location} are corrupt. Export it again.")
        offset, length = map(int, numbers)
        if offset + length > len(file):
            raise InputError(
                f"it ends at byte {offset + length:,} of {location}, which has only "
                f"{len(file):,}. The file is truncated: export or download it again."
            )
        return file[offset : offset + length]

    def _locate(self, location: str) -> Path:
        if self._folder is None:
            raise InputError(
                f"its data is in the file {location}, and a ModelProto has no folder. "
                "Give the model's path instead."
            )
        try:
            folder = self._folder.resolve()
            path = (folder / location).resolve()
        except (OSError, RuntimeError, ValueError):
            raise InputError(f"its data file {location!r} is not a usable path. Fix it.") from None
        if Path(location).is_absolute() or not path.is_relative_to(folder):
            raise InputError(
                f"its data file {location} is not a relative path that stays in the model's "
                "folder, links included. Copy the model and its data into one folder."
            )
        return path


def _view(data: memoryview, declared: TensorType) -> Array:
    if declared.dtype.is_object or len(data) != declared.nbytes:
        raise GraphError(
            f"it is declared {declared}, but holds {len(data):,} raw bytes. Export the model again."
        )
    shape = (len(data),) if declared.dtype.is_packed else declared.static_shape
    return np.frombuffer(data, declared.dtype.storage).reshape(shape)


def _frozen_copy(value: Array) -> Array:
    copy = value.copy()
    copy.flags.writeable = False
    release_pages(value)
    return copy


def _listed_values(proto: onnx.TensorProto, declared: TensorType) -> Array:
    """The values of a tensor that keeps them in one of the typed, repeated fields."""
    try:
        listed = getattr(proto, helper.tensor_dtype_to_field(proto.data_type))
        if math.prod(declared.static_shape) > 4 * len(listed):
            raise ValueError
        if declared.dtype is DType.STRING:
            return np.array([each.decode() for each in listed], object).reshape(
                declared.static_shape
            )
        return numpy_helper.to_array(proto)
    except (ValueError, TypeError):
        raise GraphError(f"its values don't make a {declared}. Export the model again.") from None

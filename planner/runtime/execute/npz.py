"""Named arrays in .npz files, with no pickle."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError

from numpy.lib import format as npy

from ir.dtypes import Array
from ir.errors import InputError, UnsupportedError
from ir.op import element_count
from ir.types import TensorType
from planner.formats.files import PathLike, atomic_writer, map_file
from planner.runtime.execute.boundary import require_names

_CORRUPT = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    ValueError,
    TypeError,
    SyntaxError,
    EOFError,
    OSError,
    RuntimeError,
    MemoryError,
)
"""What zipfile and numpy raise for a damaged, encrypted or pickled file."""


def read_npz(path: PathLike, expected: Mapping[str, TensorType], role: str) -> dict[str, Array]:
    """An array for each input or state. One too large for its type is refused unread."""
    map_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            require_names(members, expected, role, every=True)
            return {name: _read(archive, each, expected[name]) for name, each in members.items()}
    except _CORRUPT as error:
        raise InputError(
            f"cannot read {path} as an .npz file: {error}. Save it with "
            "numpy.savez(path, name=array), with numbers or strings and no objects."
        ) from None


def write_npz(path: PathLike, arrays: Mapping[str, Array]) -> None:
    """The same arrays always give the same bytes."""
    with atomic_writer(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, _storable(name, array), allow_pickle=False)


def _storable(name: str, array: Array) -> Array:
    if array.dtype.hasobject:
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise UnsupportedError(f"{name} holds objects, which need pickle. Read it in Python.")
        return array.astype(str)
    # The format has no names for the narrow dtypes, so they are stored as raw items.
    return array if array.dtype.isbuiltin != 2 else array.view(f"V{array.itemsize}")


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, type_: TensorType) -> Array:
    with archive.open(member) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if (
            math.prod(shape) > element_count(type_)
            or math.prod(shape) * dtype.itemsize > member.file_size
        ):
            raise InputError(
                f"{member.filename} has the shape {list(shape)}, which is cut short or doesn't fit "
                f"{type_}. Give a shape within the plan's, or compile for a larger one with --dim."
            )
        file.seek(0)
        array: Array = npy.read_array(file, allow_pickle=False)
    is_raw = array.dtype == f"V{type_.dtype.numpy.itemsize}" and not type_.dtype.is_object
    return array.view(type_.dtype.numpy) if is_raw else array

"""The plan file: a fixed preamble, a JSON header, and then the weights, which are only mapped.

docs/formats.md describes it. The model, the options and the arena's size are promised to every
later release. The steps are this revision's own, and can always be planned again from the rest.
"""

import json
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np

from ir.dims import Dim, Expr, fixed_shape, symbol
from ir.dtypes import Array
from ir.errors import InputError
from ir.fields import from_data
from ir.graph import Graph
from ir.layout import align
from ir.limits import MAX_TEXT_BYTES, check_limit
from ir.rewrite import symbols_in
from ir.text import format_graph, parse_graph
from ir.text.printer import format_dim
from ir.text.records import to_data
from ir.text.values import parse_dim
from ir.types import TensorType
from passes.plan import MemoryPlan
from planner.formats.files import PathLike, atomic_writer, map_file
from planner.formats.model import Model
from planner.formats.options import Options
from planner.formats.weights import Allocation, memory_blocks

MAGIC = b"\x89ARENA\r\n"
FORMAT_VERSION = 2
REVISION = 1
"""Of the steps. Raise it when a plan that the last release saved may fail to parse or verify."""
_PREAMBLE = struct.Struct("<8sIIQQ")
"""The magic, the version, the header's CRC-32, the header's size and the file's size."""
_ALIGNMENT = 64


@dataclass(frozen=True)
class _Header:
    options: Options
    arena_bytes: int
    unshared_bytes: int
    source_graph: str
    arrays: tuple[tuple[int, tuple[int, ...]], ...]
    """For each stored constant, the offset of its first element in the data, and its strides."""
    attachments: tuple[tuple[str, int, int], ...]
    """Each is a name, an offset in the data, and a size."""
    revision: int
    graph: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class SavedPlan:
    model: Model
    options: Options
    arena_bytes: int
    unshared_bytes: int
    revision: int
    read_steps: Callable[[], MemoryPlan]
    """They are not verified yet. Those of another revision may not even parse."""


def is_plan_file(path: PathLike) -> bool:
    return bytes(map_file(path)[: len(MAGIC)]) == MAGIC


def write_plan(
    path: PathLike, memory: MemoryPlan, model: Model, options: Options, unshared_bytes: int
) -> None:
    arrays: list[Array] = list(model.attachments.values())
    count = len(arrays)

    def store(array: Array) -> int:
        arrays.append(array)
        return len(arrays) - count - 1

    source_text, text = format_graph(model.graph, store), format_graph(memory.graph, store)
    blocks = memory_blocks(arrays)
    starts, offsets, data_bytes = _lay_out(blocks, arrays)
    header = _Header(
        options,
        memory.arena_bytes,
        unshared_bytes,
        source_text,
        tuple(zip(offsets[count:], map(_strides, arrays[count:]), strict=True)),
        tuple((name, offsets[i], arrays[i].size) for i, name in enumerate(model.attachments)),
        REVISION,
        text,
        model.notes,
    )
    content = {**to_data(header, name_classes=False), "memory": _memory_data(memory)}
    encoded = json.dumps(content, separators=(",", ":"), default=_dim_data).encode()
    base = align(_PREAMBLE.size + len(encoded), _ALIGNMENT)
    with atomic_writer(path) as file:
        sizes = (len(encoded), base + data_bytes)
        file.write(_PREAMBLE.pack(MAGIC, FORMAT_VERSION, zlib.crc32(encoded), *sizes))
        file.write(encoded.ljust(base - _PREAMBLE.size, b"\0"))
        written = 0
        for start, block in zip(starts, blocks, strict=True):
            file.write(bytes(start - written))
            file.write(block.read().data)
            written = start + block.stop - block.start


def read_plan(path: PathLike) -> SavedPlan:
    file = map_file(path)
    with blaming_plan_file(path):
        if bytes(file[: len(MAGIC)]) != MAGIC:
            raise InputError("it is not a plan file. Make one with `planner compile -o`.")
        return _decode(*_split(file))


@contextmanager
def blaming_plan_file(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"cannot load {path}: {error}") from None


def _lay_out(blocks: list[Allocation], arrays: list[Array]) -> tuple[list[int], list[int], int]:
    """Where each block starts in the data, where each array's first element is, and the size."""
    starts, offsets, size = [], [0] * len(arrays), 0
    for block in blocks:
        # Views of one array may have several dtypes, and those that are aligned must stay so.
        aligned = (arrays[index] for index in block.arrays if arrays[index].flags.aligned)
        widest = max(aligned, key=lambda array: array.dtype.alignment, default=block.lowest)
        padding = (block.start - widest.ctypes.data) % widest.dtype.alignment
        starts.append(align(size, _ALIGNMENT) + padding)
        for index in block.arrays:
            offsets[index] = starts[-1] + arrays[index].ctypes.data - block.start
        size = starts[-1] + block.stop - block.start
    return starts, offsets, size


def _strides(array: Array) -> tuple[int, ...]:
    # numpy gives any stride to an axis that doesn't matter, and the file must not vary with that.
    axes = zip(array.shape, array.strides, strict=True)
    return tuple(stride if dim > 1 and array.size else 0 for dim, stride in axes)


def _memory_data(memory: MemoryPlan) -> dict[str, Any]:
    """Everything but the graphs, which are in the text."""
    steps = [
        to_data(replace(step, bodies=()), name_classes=False)
        | ({"bodies": [_memory_data(body) for body in step.bodies]} if step.bodies else {})
        for step in memory.steps
    ]
    data = to_data(replace(memory, steps=()), name_classes=False) | {"steps": steps}
    return {
        each.name: data[each.name]
        for each in fields(memory)
        if each.name in data.keys() - {"graph"}
    }


def _dim_data(dim: Expr) -> dict[str, str]:
    return {"$": format_dim(dim)}


def _split(file: memoryview) -> tuple[int, bytes, memoryview]:
    if len(file) < _PREAMBLE.size:
        raise InputError("it is truncated. Copy or compile it again.")
    _, version, checksum, header_bytes, file_bytes = _PREAMBLE.unpack_from(file)
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(f"format {version} is unknown to this release. Upgrade arena-planner.")
    if file_bytes != len(file):
        raise InputError(f"it has {len(file):,} bytes of {file_bytes:,}. Copy or compile it again.")
    check_limit("the header's size", header_bytes, MAX_TEXT_BYTES)
    encoded = bytes(file[_PREAMBLE.size : _PREAMBLE.size + header_bytes])
    if zlib.crc32(encoded) != checksum:
        raise InputError("its header is damaged. Copy or compile it again.")
    return version, encoded, file[align(_PREAMBLE.size + header_bytes, _ALIGNMENT) :]


def _decode(version: int, encoded: bytes, data: memoryview) -> SavedPlan:
    try:
        content = json.loads(encoded)
        memory_data = content.pop("memory")
        if version == 1:
            content |= {"revision": 0, "arena_bytes": memory_data["arena_bytes"]}
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
        raise InputError("its header is not a plan's. Compile it again.") from None
    header: _Header = from_data(content, _Header)

    def fetch(index: int, tensor: TensorType) -> Array:
        if index >= len(header.arrays) or tensor.dtype.is_object:
            raise InputError(f"constant {index} is not stored in the file")
        shape = fixed_shape(tensor.storage_shape)
        return _mapped(data, shape, tensor.dtype.storage, *header.arrays[index])

    attachments = {
        name: _mapped(data, (size,), np.dtype(np.uint8), offset, (1,))
        for name, offset, size in header.attachments
    }
    model = Model(parse_graph(header.source_graph, fetch=fetch), attachments, notes=header.notes)

    def read_steps() -> MemoryPlan:
        graph = parse_graph(header.graph, fetch=fetch)
        dims = {each.name: symbol(each.name, each.low, each.high) for each in symbols_in(graph)}
        return _read_memory(memory_data, graph, cache(lambda text: parse_dim(text, dims)))

    sizes = (header.arena_bytes, header.unshared_bytes)
    return SavedPlan(model, header.options, *sizes, header.revision, read_steps)


def _mapped(
    data: memoryview,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    offset: int,
    strides: tuple[int, ...],
) -> Array:
    if len(strides) == len(shape) and min(shape, default=0) >= 0:
        if 0 in shape:
            return np.empty(shape, dtype)
        reach = [(dim - 1) * stride for dim, stride in zip(shape, strides, strict=True)]
        first = offset + sum(min(each, 0) for each in reach)
        stop = offset + sum(max(each, 0) for each in reach) + dtype.itemsize
        if first >= 0 and stop <= len(data):
            strides = tuple(s if dim > 1 else 0 for dim, s in zip(shape, strides, strict=True))
            return np.ndarray(shape, dtype, data, offset, strides)
    raise InputError("a constant lies outside the file. Compile it again")


def _read_memory(data: Any, graph: Graph, read_dim: Callable[[str], Dim]) -> MemoryPlan:
    steps = data.get("steps") if isinstance(data, dict) else None
    if not isinstance(steps, list) or len(steps) != len(graph.nodes):
        raise InputError("it has not one step for each node. Compile it again.")
    for step, node in zip(steps, graph.nodes, strict=True):
        bodies = step.get("bodies", []) if isinstance(step, dict) else None
        if not isinstance(bodies, list) or len(bodies) != len(node.bodies):
            raise InputError(f"it has not one plan for each sub-graph of {node.label}.")
        step["bodies"] = [
            _read_memory(*pair, read_dim) for pair in zip(bodies, node.bodies, strict=True)
        ]
    for buffer in data["buffers"] if isinstance(data.get("buffers"), list) else ():
        if isinstance(buffer, dict) and "space" in buffer:  # As format 1 calls it.
            buffer["role"] = buffer.pop("space")
    data["views"] = _with_dims(data.get("views"), read_dim, depth=4)
    memory: MemoryPlan = from_data(data | {"graph": graph}, MemoryPlan)
    return memory


def _with_dims(data: Any, read_dim: Callable[[str], Dim], depth: int) -> Any:
    if depth and isinstance(data, list):
        return [_with_dims(item, read_dim, depth - 1) for item in data]
    if depth and isinstance(data, dict):
        if isinstance(data.get("$"), str):
            return read_dim(data["$"])
        return {key: _with_dims(item, read_dim, depth - 1) for key, item in data.items()}
    return data

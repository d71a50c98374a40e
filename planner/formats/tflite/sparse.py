"""Constants that a file stores without their zeros.

Each axis, in the order that the file gives, is a level of a tree. A dense level lists every index,
and a compressed one only those that lead to a value. Some axes may be split into blocks, whose
insides are further levels.
"""

import math

import numpy as np

from ir.dtypes import Array
from ir.limits import MAX_FOLDED_BYTES, check_limit
from ir.types import TensorType
from planner.formats.tflite.file import TfliteFile, text
from planner.formats.tflite.flatbuffer import CorruptError, Table

_DENSE = 0
# A small file can't make itself large. Pruning seldom leaves under 5% of the weights.
_MOST_GROWTH = 4096


def densified(file: TfliteFile, tensor: Table, type_: TensorType) -> Array:
    name, shape = text(tensor.name), type_.static_shape
    most = min(MAX_FOLDED_BYTES, _MOST_GROWTH * len(file.data))
    check_limit(f"the size of sparse tensor {name}", type_.nbytes, most)
    places = None if type_.dtype.is_packed else _places(tensor.sparsity, shape)
    if places is None:
        raise CorruptError(f"the indices of sparse tensor {name} don't suit {type_}")
    dense = np.zeros(math.prod(shape), type_.dtype.storage)
    dense[places] = file.value(tensor, TensorType(type_.dtype, (len(places),)))
    dense.flags.writeable = False
    return dense.reshape(shape)


def _places(sparsity: Table, shape: tuple[int, ...]) -> Array | None:
    """Where each stored value lies in the flat tensor. None if the indices are not valid."""
    order, levels = sparsity.traversal_order, sparsity.dim_metadata
    blocked, rank = sparsity.block_map, len(shape)
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        return None
    sizes = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked):
        block = levels[order.index(rank + inner)].dense_size
        if not 0 <= axis < rank or block < 1 or sizes[axis] % block:
            return None
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block
    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.format == _DENSE:
            places = np.add.outer(places, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts, indices = np.diff(_vector(level.array_segments)), _vector(level.array_indices)
        is_whole = len(counts) == len(places) and counts.sum() == len(indices)
        if not is_whole or (counts < 0).any() or (counts > sizes[axis]).any():
            return None
        if (indices >= sizes[axis]).any():
            return None
        places = places.repeat(counts) + indices * strides[axis]
    return places


def _vector(table: Table | None) -> Array:
    """The indices are unsigned, whatever their width."""
    if table is None:
        return np.zeros(0, np.int64)
    return np.array(table.values.get("values", ()), np.int64) % (
        1 << (16 if table.kind == "Uint16Vector" else 32)
    )

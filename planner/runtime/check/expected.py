"""What a tensor of a rewritten graph must hold, given the source graph's values."""

import numpy as np

from ir.dims import fixed_shape
from ir.dtypes import Array
from ir.graph import Tensor
from ir.types import TensorType


def expected_value(tensor: Tensor, source: TensorType, value: Array) -> Array | None:
    """From the value of the tensor that its provenance names. None if they can't be compared."""
    provenance, kind = tensor.itself, tensor.type
    if kind.quantisation and source.dtype.is_float:
        value = _rounded(value, kind)
    elif kind.dtype is not source.dtype:
        shift = _zero_point_shift(source, kind)
        if shift is None:
            return None
        value = (value.astype(np.int32) + shift).astype(kind.dtype.numpy)
    if kind.dtype.is_packed:
        return None if tensor.provenance else value
    for axis, indices in provenance.picks:
        value = value.take(indices, axis)
    if provenance.axes:
        value = value.transpose(provenance.axes)
    if provenance.starts:
        box = zip(fixed_shape(provenance.starts), kind.static_shape, strict=True)
        value = value[tuple(slice(start, start + length) for start, length in box)]
    return value


def _zero_point_shift(source: TensorType, kind: TensorType) -> int | None:
    """What is added to each stored value, if the two differ only in that."""
    old, new = source.quantisation, kind.quantisation
    if new and not old and source.dtype.is_integer:
        return int(np.iinfo(kind.dtype.numpy).min) - int(np.iinfo(source.dtype.numpy).min)
    if old is None or new is None or old.axis is not None or old.scales != new.scales:
        return None
    return new.zero_point - old.zero_point


def _rounded(reals: Array, kind: TensorType) -> Array:
    """Written apart from the rewrite's own rounding, so that a fault there shows."""
    assert kind.quantisation
    limits = np.iinfo(kind.dtype.numpy)
    steps = np.rint(reals.astype(np.float64) / kind.quantisation.scale)
    stored = (steps + kind.quantisation.zero_point).clip(limits.min, limits.max)
    return np.asarray(stored, kind.dtype.numpy)

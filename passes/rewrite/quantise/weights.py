"""The constants of an integer product: weights with their scales, and a bias in whole numbers."""

import math
from dataclasses import replace

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node, Tensor
from ir.op import Op
from ir.ops.linalg import Product
from ir.ops.spatial import Conv
from ir.ops.views import Identity, Reshape, Transpose
from ir.types import Quantisation, TensorType


def linear_type(node: Node, stored: TensorType) -> TensorType | None:
    """The type of a `LinearMap`'s integers, if constant scales run along at most one axis."""
    _, scales, zeros = (each.value for each in node.operands)
    if scales is None or zeros is None or node.operands[0].type.shape != node.results[0].type.shape:
        return None
    if not stored.dtype.is_integer or stored.dtype.bits not in (8, 16, 32):
        return None
    scales, zeros = np.broadcast_arrays(scales, zeros)
    axes = [axis for axis, dim in enumerate(scales.shape, stored.rank - scales.ndim) if dim != 1]
    limits, least = np.iinfo(stored.dtype.numpy), 0 if axes else np.finfo(np.float32).tiny
    is_valid = (least <= scales) & (scales < np.inf) & (zeros == zeros.clip(limits.min, limits.max))
    if len(axes) > 1 or not scales.size or not (is_valid & (zeros == zeros.round())).all():
        return None
    quantisation = Quantisation(tuple(scales.flat), tuple(map(int, zeros.flat)), *axes)
    return replace(stored, quantisation=quantisation)


def viewed_type(op: Op, source: TensorType, shape: tuple[int, ...]) -> TensorType | None:
    """The type of a view of a quantised constant, if its scales still run along one axis."""
    quantisation = source.quantisation
    assert quantisation
    axis, old = quantisation.axis, source.static_shape
    if axis is None or isinstance(op, Identity):
        return source.with_shape(shape)
    moved = []
    if isinstance(op, Transpose):
        moved = [op.permutation.index(axis)]
    elif isinstance(op, Reshape):
        place = math.prod(old[:axis]), old[axis]
        moved = [each for each, dim in enumerate(shape) if (math.prod(shape[:each]), dim) == place]
    return TensorType(source.dtype, shape, replace(quantisation, axis=moved[0])) if moved else None


def real_values(constant: Tensor, dtype: type[np.floating] = np.float32) -> Array:
    quantisation, value = constant.type.quantisation, constant.value
    assert value is not None
    if quantisation is None:
        return value.astype(dtype, copy=False)
    shape = _along(quantisation.axis, value.ndim)
    zeros, scales = (
        np.reshape(quantisation.zero_points, shape),
        np.reshape(quantisation.scales, shape),
    )
    return np.asarray((value - zeros).astype(dtype) * scales.astype(dtype))


def with_whole_bias(
    op: Product, x: TensorType, weights: Tensor, bias: Tensor, y: TensorType
) -> tuple[Tensor, Array] | None:
    """The weights, and the bias in units of the sum. None if that would cost more than a step.

    A channel whose weights are so small that its bias would overflow gets a coarser scale.
    """
    quantisation, value = weights.type.quantisation, bias.value
    assert quantisation and x.quantisation and y.quantisation and value is not None
    if len(quantisation.scales) not in (1, value.size):
        return None
    units = np.broadcast_to(x.quantisation.scale * np.array(quantisation.scales), value.shape)
    real, step = real_values(bias, np.float64), y.quantisation.scale
    if not np.isfinite(real).all():
        return None
    depth = math.prod(weights.type.static_shape) // max(value.size, 1)
    if _has_units(bias, units):
        room = (1 << 31) - 1 - min(depth * 255 * 255, 1 << 30)
        if x.dtype is not DType.INT8 or np.abs(value.astype(np.int64)).max(initial=0) <= room:
            return weights, value
    dtype = np.int32 if x.dtype is DType.INT8 else np.int64
    needed = np.maximum(units, np.abs(real) / (np.iinfo(dtype).max // 2))
    # Rounding the bias costs half a unit, and rounding coarsened weights that for each input step.
    errors = needed / 2 * np.where(needed > units, 1 + depth * 2**x.dtype.bits, 1)
    if (errors > step / 2).any():
        return None
    if (needed > units).any():
        coarser = _coarsened(op, weights, needed / x.quantisation.scale, needed > units)
        if coarser is None or coarser.type.quantisation is None:
            return None
        weights, needed = coarser, x.quantisation.scale * np.array(coarser.type.quantisation.scales)
    return weights, np.rint(np.divide(real, needed, where=needed > 0, out=0 * real)).astype(dtype)


def _has_units(bias: Tensor, units: Array) -> bool:
    quantisation = bias.type.quantisation
    return (
        quantisation is not None
        and bias.type.dtype is DType.INT32
        and not any(quantisation.zero_points)
        and np.allclose(quantisation.scales, units, rtol=2e-7, atol=0)
    )


def _coarsened(op: Product, weights: Tensor, scales: Array, changed: Array) -> Tensor | None:
    kind, old = weights.type, weights.type.quantisation
    axis = 0 if isinstance(op, Conv) else op.channel_axis(kind.rank)
    assert old
    if weights.value is None or kind.shape[axis] != scales.size or old.axis not in (None, axis):
        return None
    scales = np.where(changed, scales.astype(np.float32), old.scales)
    zeros, shape = np.broadcast_to(old.zero_points, scales.shape), _along(axis, kind.rank)
    steps = real_values(weights, np.float64) / np.where(scales > 0, scales, 1).reshape(shape)
    value = (np.rint(steps) + zeros.reshape(shape)).astype(kind.dtype.numpy)
    quantisation = Quantisation(scales.tolist(), zeros.tolist(), axis)
    return replace(weights, type=replace(kind, quantisation=quantisation)).with_value(value)


def _along(axis: int | None, rank: int) -> list[int]:
    return [-1 if each == axis else 1 for each in range(rank)]

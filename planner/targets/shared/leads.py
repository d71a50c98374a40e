"""How far below its operand a kernel's result must start, for the two to overlap safely.

Each function is for a kernel that stores the elements of a dense result in order, each after it
has read all that the element needs. Element `j` is then safe if everything stored before it lies
below the lowest byte that it reads, so the lead is the largest `address(j) - lowest_read(j)`.
Both terms are sums over the axes, which lets each axis be maximised on its own.

A plan overlaps nothing whose size varies, so the lead of such a result is all of it.
"""

from ir.dims import fixed_shape
from ir.layout import dense_strides
from ir.ops.spatial import Window
from ir.types import TensorType


def window_lead(operand: TensorType, result: TensorType, window: Window, groups: int) -> int:
    """For channels-last convolution and pooling. A pool has one group for each channel."""
    if not (operand.is_static and result.is_static):
        return result.nbytes
    reads, writes = _byte_strides(operand), _byte_strides(result)
    batch, *positions, channels = result.static_shape
    lead = max(0, (batch - 1) * (writes[0] - reads[0]))
    for axis, count in enumerate(positions):
        stride, before = window.strides[axis], fixed_shape(window.before)[axis]
        # The distance is linear in the position, but for a bend where the padding ends.
        corners = (0, before // stride, before // stride + 1, count - 1)
        lead += max(
            position * writes[1 + axis] - max(0, position * stride - before) * reads[1 + axis]
            for position in (min(corner, count - 1) for corner in corners)
        )
    filters, depth = channels // groups, operand.static_shape[-1] // groups
    lead += (filters - 1) * result.itemsize
    return lead + max(0, (groups - 1) * (filters * result.itemsize - depth * operand.itemsize))


def pad_lead(operand: TensorType, result: TensorType, before: tuple[int, ...]) -> int:
    """For padding with a constant: the operand's last element moves the furthest."""
    if not (operand.is_static and result.is_static):
        return result.nbytes
    axes = zip(
        operand.static_shape, before, _byte_strides(operand), _byte_strides(result), strict=True
    )
    return sum((dim - 1 + skip) * write - (dim - 1) * read for dim, skip, read, write in axes)


def elementwise_lead(operand: TensorType, result: TensorType) -> int:
    """Zero unless the result's elements are the wider."""
    last = result.nbytes // result.itemsize - 1
    return max(0, last * (result.itemsize - operand.itemsize))


def _byte_strides(tensor: TensorType) -> tuple[int, ...]:
    return fixed_shape(dense_strides(tensor.shape, tensor.itemsize))

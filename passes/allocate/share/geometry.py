"""Which bytes a strided tensor touches. Nothing here costs in proportion to its size."""

from ir.dims import Dim, Expr, Shape, lower, upper
from ir.graph import Node
from ir.layout import Layout, dense_strides, is_dense, reshaped_strides, same_strides
from ir.op import ViewOp
from ir.types import TensorType

Placed = tuple[TensorType, Layout]


def dense_layout(tensor: TensorType, offset: Dim = 0) -> Layout:
    return Layout(offset, dense_strides(tensor.storage_shape, tensor.itemsize))


def axis_major_layout(tensor: TensorType, axis: int) -> Layout:
    """Without holes, and with `axis` outermost, so that each range of it is one run of bytes."""
    shape = tensor.shape
    outer, *rest = dense_strides((shape[axis], *shape[:axis], *shape[axis + 1 :]), tensor.itemsize)
    return Layout(0, (*rest[:axis], outer, *rest[axis:]))


def is_contiguous(tensor: TensorType, layout: Layout) -> bool:
    return is_dense(tensor.storage_shape, layout.strides, tensor.itemsize)


def same_layout(tensor: TensorType, left: Layout, right: Layout) -> bool:
    return left.offset == right.offset and same_strides(
        tensor.storage_shape, left.strides, right.strides
    )


def same_elements(left: Placed, right: Placed) -> bool:
    """Whether element `i` of one is at the very bytes of element `i` of the other."""
    if left == right:
        return True
    if left[0].dtype.bits != right[0].dtype.bits or left[0].size != right[0].size:
        return False
    if left[0].shape == right[0].shape:
        return same_layout(left[0], left[1], right[1])
    return left[1].offset == right[1].offset and is_contiguous(*left) and is_contiguous(*right)


def extent(tensor: TensorType, layout: Layout) -> tuple[Dim, Dim]:
    """From the lowest byte that the tensor touches to just past the highest."""
    start = layout.offset
    if tensor.is_static and tensor.nbytes and is_contiguous(tensor, layout):
        return start, start + tensor.nbytes
    stop = start + tensor.itemsize
    for dim, stride in zip(tensor.storage_shape, layout.strides, strict=True):
        if lower(stride) < 0 and upper(stride) <= 0:
            start += (dim - 1) * stride
        else:
            stop += (dim - 1) * stride
    return start, stop


def has_holes(tensor: TensorType, layout: Layout) -> bool:
    if is_contiguous(tensor, layout):
        return False
    start, stop = extent(tensor, layout)
    return upper(stop - start) > tensor.nbytes


def repeats_elements(tensor: TensorType, layout: Layout) -> bool:
    axes = zip(tensor.storage_shape, layout.strides, strict=True)
    return 0 in layout.strides and any(stride == 0 and dim != 1 for dim, stride in axes)


def extents_meet(left: Placed, right: Placed) -> bool:
    if not left[0].nbytes or not right[0].nbytes:
        return False
    (a_start, a_stop), (b_start, b_stop) = extent(*left), extent(*right)
    return lower(b_start - a_stop) < 0 and lower(a_start - b_stop) < 0


def may_share_bytes(left: Placed, right: Placed) -> bool:
    """False only if the two certainly have no byte in common."""
    if left[1].offset == right[1].offset and left[0].nbytes and right[0].nbytes:
        return True
    if not extents_meet(left, right):
        return False
    # Parts of an inner axis interleave, but keep to their own columns of a common period.
    for period in {*left[1].strides, *right[1].strides}:
        if not isinstance(period, Expr) and period > 0:
            a, b = _columns(left, period), _columns(right, period)
            if a and b and (b[0] - a[0]) % period >= a[1] and (a[0] - b[0]) % period >= b[1]:
                return False
    return True


def read_by(node: Node, operand: TensorType, layout: Layout) -> list[Placed]:
    """The parts of an operand that a node reads: all of it, unless the node only picks some."""
    if isinstance(node.op, ViewOp) and not operand.dtype.is_packed:
        picked = node.op.result_layouts(operand, layout)
        if picked is not None:
            return list(zip(node.result_types, picked, strict=True))
    return [(operand, layout)]


def carried_along(whole: Placed, anchor: Placed, moved: Layout) -> Layout | None:
    """Where `whole` goes when `anchor`, another view of all its elements, goes to `moved`."""
    if whole[0].dtype.is_packed or same_layout(anchor[0], anchor[1], Layout(0, moved.strides)):
        return Layout(moved.offset, whole[1].strides)
    anchor_axes, whole_axes = _outermost_first(anchor[1]), _outermost_first(whole[1])
    strides = reshaped_strides(
        _pick(anchor[0].shape, anchor_axes),
        _pick(moved.strides, anchor_axes),
        _pick(whole[0].shape, whole_axes),
        whole[0].itemsize,
    )
    if strides is None:
        return None
    return Layout(moved.offset, tuple(strides[whole_axes.index(i)] for i in range(len(strides))))


def _columns(placed: Placed, period: int) -> tuple[int, int] | None:
    """The first byte and the width of what the tensor touches, modulo `period`."""
    tensor, layout = placed
    inner = tuple(
        0 if not isinstance(stride, Expr) and stride % period == 0 else stride
        for stride in layout.strides
    )
    start, stop = extent(tensor, Layout(layout.offset, inner))
    return None if isinstance(start, Expr) or isinstance(stop, Expr) else (start, stop - start)


def _outermost_first(layout: Layout) -> list[int]:
    return sorted(range(len(layout.strides)), key=lambda axis: -upper(layout.strides[axis]))


def _pick(values: Shape, axes: list[int]) -> Shape:
    return tuple(values[axis] for axis in axes)

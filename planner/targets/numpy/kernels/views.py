"""Views and joins. They copy only what the plan has not already put in place."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ir.dims import Shape, fixed_shape
from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node, Tensor
from ir.layout import reshaped_strides
from ir.op import Op
from ir.ops.views import Broadcast, Concat, Identity, Reshape, Slice, Split, Transpose
from ir.types import Quantisation
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.packed import unpacking
from planner.targets.numpy.strided import copy_calls, try_reshape

_FREE = Contract(any_strides, any_strides, interleaves=True, skippable=True)


def require_same_numbers(tensors: Sequence[Tensor]) -> None:
    """Moving stored values keeps their meaning only if one quantisation describes them all."""
    first, *others = (tensor.type.quantisation for tensor in tensors)
    if not all(each == first or (len(others) == 1 and _picks(each, first)) for each in others):
        raise UnsupportedError("its tensors are quantised differently. Requantise them first")


def _picks(part: Quantisation | None, whole: Quantisation | None) -> bool:
    """Moving or slicing a tensor's quantised axis moves or slices its scales too."""
    if part is None or whole is None or whole.axis is None:
        return False
    wanted, known = (set(zip(q.scales, q.zero_points, strict=True)) for q in (part, whole))
    return wanted <= known


def _sliced(op: Slice, x: Array) -> list[Array]:
    axes = zip(fixed_shape(op.starts), fixed_shape(op.sizes), op.all_steps, strict=True)
    ranges = (range(start, start + size * step, step) for start, size, step in axes)
    return [x[*(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in ranges), ...]]


def _parts(whole: Array, axis: int, sizes: Sequence[int]) -> list[Array]:
    ends = zip(sizes, accumulate(sizes), strict=True)
    return [whole[*(slice(None),) * axis, end - size : end] for size, end in ends]


_PICKS: dict[type[Op], Callable[[Any, Array], list[Array]]] = {
    Broadcast: lambda op, x: [np.broadcast_to(x, op.shape)],
    Slice: _sliced,
    Split: lambda op, x: _parts(x, op.axis, op.sizes),
    Transpose: lambda op, x: [x.transpose(op.permutation)],
}


@kernel(*_PICKS, numbers="any")
@unpacking
def view_kernel(node: Node) -> Kernel:
    for result in node.results:
        require_same_numbers((node.operands[0], result))
    pick = partial(_PICKS[type(node.op)], node.op)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        for source, result in zip(pick(operands[0]), results, strict=True):
            yield from copy_calls(source, result)

    return Kernel(_FREE, binder(work))


@kernel(Identity, Reshape, numbers="any")
def reshape_kernel(node: Node) -> Kernel:
    require_same_numbers((*node.operands, *node.results))
    old_shape = node.operands[0].type.storage_shape

    def writes(shape: Shape, strides: Shape) -> bool:
        return shape == old_shape or reshaped_strides(shape, strides, old_shape, 1) is not None

    return Kernel(Contract(any_strides, writes, interleaves=True, skippable=True), binder(_reshape))


def _reshape(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
    (x,), (out,) = operands, results
    source = try_reshape(x, out.shape)
    if source is None:
        return copy_calls(x, out.reshape(x.shape, copy=False))
    return copy_calls(source, out)


@kernel(Concat, numbers="any")
@unpacking
def concat_kernel(node: Node) -> Kernel:
    assert isinstance(node.op, Concat)
    require_same_numbers((*node.operands, *node.results))
    axis = node.op.axis

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        parts = _parts(results[0], axis, [each.shape[axis] for each in operands])
        for source, part in zip(operands, parts, strict=True):
            yield from copy_calls(source, part)

    return Kernel(_FREE, binder(work))

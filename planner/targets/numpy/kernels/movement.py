"""Padding, gathering, and the tensors that are made from dimensions."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dims import fixed, fixed_shape
from ir.dtypes import Array
from ir.errors import InputError
from ir.graph import Node
from ir.ops.movement import DimValues, Gather, Pad, Range
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.views import require_same_numbers
from planner.targets.numpy.packed import unpacking
from planner.targets.numpy.scratch import blocks
from planner.targets.numpy.strided import TEMPORARY_BYTES, copy_calls, indexed

_ANY = Contract(any_strides, any_strides, interleaves=True)


@kernel(Pad)
@unpacking
def _pad(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Pad)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        out = results[0]
        value = np.array("" if out.dtype.hasobject else op.value).astype(out.dtype)
        return pad_calls(operands[0], out, fixed_shape(op.before), op.mode, value)

    return Kernel(_ANY, binder(work))


def pad_calls(x: Array, out: Array, before: Sequence[int], mode: str, value: Array) -> Calls:
    """Copy `x` into `out` at `before`, and fill the rest. `value` is a stored one, of rank 0."""
    inside = [slice(start, start + dim) for start, dim in zip(before, x.shape, strict=True)]
    yield from copy_calls(x, indexed(out, *inside, ...))
    for axis, middle in enumerate(inside):
        # The earlier axes are padded already, and so the corners get filled.
        line = out[*(slice(None),) * (axis + 1), *inside[axis + 1 :]].swapaxes(0, axis)
        for side, amount in ((line, middle.start), (line[::-1], len(line) - middle.stop)):
            if mode == "constant":
                yield from copy_calls(value, side[:amount])
            else:
                yield from _extend(side, amount, x.shape[axis], mode)


def _extend(line: Array, start: int, dim: int, mode: str) -> Calls:
    """Fill `line[:start]` from the `dim` elements after it, one period at a time."""
    while start:
        if mode == "edge" or dim == 1:
            count, source = start, line[start : start + 1]
        elif mode == "wrap":
            count = min(start, dim)
            source = line[start + dim - count : start + dim]
        else:
            skip = int(mode == "reflect")
            count = min(start, dim - skip)
            source = line[start + skip : start + skip + count][::-1]
        yield from copy_calls(source, line[start - count : start])
        start -= count


@kernel(Gather, numbers="any")
@unpacking
def gather_kernel(node: Node) -> Kernel:
    op, label = node.op, node.label
    assert isinstance(op, Gather)
    require_same_numbers((node.operands[0], node.results[0]))
    axis = op.axis - op.batch_rank

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        data, indices = operands
        yield partial(check_indices, label, indices, data.shape[op.axis])
        for batch in np.ndindex(data.shape[: op.batch_rank]):
            yield partial(_take, data[batch], indices[*batch, ...], axis, results[0][*batch, ...])

    return Kernel(_ANY, binder(work))


def check_indices(label: str, indices: Array, dim: int) -> None:
    for index in (int(indices.min()), int(indices.max())):
        if not -dim <= index < dim:
            raise InputError(
                f"{label} was given the index {index}, but its axis has {dim} elements. "
                f"Feed indices from {-dim} to {dim - 1}."
            )


def _take(data: Array, indices: Array, axis: int, out: Array) -> None:
    """`numpy.take` copies strided arrays whole, so this indexes a small block at a time."""
    if indices.ndim == 0:
        indices, out = indices[None], np.expand_dims(out, axis)
    end = axis + indices.ndim
    for block in blocks(out.shape, TEMPORARY_BYTES // max(out.itemsize, 8)):
        chosen = indices[block[axis:end]].astype(np.intp)
        out[block] = indexed(data, *block[:axis], chosen, *block[end:])


@kernel(DimValues)
def _dim_values(node: Node) -> Kernel:
    assert isinstance(node.op, DimValues)
    values = fixed_shape(node.op.values)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        out = results[0]
        yield partial(np.copyto, out, np.reshape(values, out.shape), "unsafe")

    return Kernel(Contract(writes=any_strides), binder(work))


@kernel(Range)
def _range(node: Node) -> Kernel:
    assert isinstance(node.op, Range)
    start, step = fixed(node.op.start), node.op.step

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        out = results[0]
        yield partial(out.fill, np.array(step).astype(out.dtype))
        yield partial(out[:1].fill, np.array(start).astype(out.dtype))
        yield partial(np.add.accumulate, out, dtype=out.dtype, out=out)

    return Kernel(Contract(), binder(work))

"""Kernels that walk along one axis: the index of an extreme, the best few, running totals."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dims import fixed
from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.op import element_count
from ir.ops.reduction import ArgReduce, Cumulative, TopK
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import working_type
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    NumpyType,
    Scratch,
    blocks,
    scratch_count,
    scratch_range,
    scratch_size,
)
from planner.targets.numpy.strided import TEMPORARY_BYTES

_BLOCK = TEMPORARY_BYTES // 8


def _rows(array: Array, axis: int) -> Array:
    """A view with `axis` last, and at least one other."""
    return np.moveaxis(array, axis, -1)[None]


def _ordered_type(node: Node) -> NumpyType:
    dtype = working_type(node.operands[0].type.dtype)
    if dtype.kind not in "fiub":
        raise UnsupportedError(f"{node.operands[0].type.dtype} values have no order")
    return dtype


@kernel(ArgReduce)
def _arg_reduce(node: Node) -> Kernel:
    op, dtype = node.op, _ordered_type(node)
    assert isinstance(op, ArgReduce)
    find = np.argmax if op.reduction == "max" else np.argmin

    def search(rows: Array, out: Array) -> None:
        length = rows.shape[-1]
        for block in blocks(rows.shape[:-1], _BLOCK // max(length, 4)):
            part, best = rows[block], out[block]
            best[...] = find(part[..., :_BLOCK].astype(dtype), -1, keepdims=True)
            # A row that is longer than a block is alone in it.
            row = part[(0,) * len(block)]
            for start in range(_BLOCK, length, _BLOCK):
                rivals = [best.item(), start + find(row[start : start + _BLOCK].astype(dtype))]
                best[...] = rivals[find(row[rivals].astype(dtype))]
            if op.last:
                np.subtract(length - 1, best, best)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        rows = _rows(operands[0], op.axis)
        yield partial(search, rows[..., ::-1] if op.last else rows, _rows(results[0], op.axis))

    return Kernel(Contract(any_strides, any_strides), binder(work))


@kernel(TopK)
def _top_k(node: Node) -> Kernel:
    """numpy's argsort allocates its result, so (key, index) pairs are sorted in scratch instead."""
    op, dtype = node.op, _ordered_type(node)
    assert isinstance(op, TopK)
    x, count = node.operands[0].type, fixed(op.count)
    length = x.static_shape[op.axis]
    # Complex numbers sort as pairs, and much faster than records, but can't hold every int64.
    is_exact = dtype.kind == "f" or dtype.itemsize < 8
    fields = np.dtype([("key", float if is_exact else dtype), ("index", float)])
    pair = np.dtype(complex) if is_exact else fields

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        rows, values, indices = (_rows(each, op.axis) for each in (operands[0], *results))
        capacity = scratch_count(scratch.size, pair)
        for block in blocks(rows.shape[:-1], capacity // length):
            part = rows[block]
            pairs = Scratch(scratch).take((*part.shape[:-1], min(length, capacity)), pair)
            yield partial(_select, part, pairs, fields, op.largest, values[block], indices[block])

    scratch_needs = scratch_range(
        node,
        scratch_size(min(length, 2 * count), pair),
        min(scratch_size(element_count(x), pair), CACHE_BYTES),
    )
    contract = Contract(any_strides, any_strides, **scratch_needs)
    return Kernel(contract, binder(work))


def _select(
    rows: Array, pairs: Array, fields: NumpyType, largest: bool, values: Array, indices: Array
) -> None:
    """Stream the rows through `pairs`, whose front keeps the best so far."""
    keys, places = pairs.view(fields)["key"], pairs.view(fields)["index"]
    count, length = values.shape[-1], rows.shape[-1]
    done = kept = 0
    while done < length:
        taken = min(length - done, pairs.shape[-1] - kept)
        fresh = slice(kept, kept + taken)
        key, place = keys[..., fresh], places[..., fresh]
        key[...] = rows[..., done : done + taken]
        if largest:
            _flip(key)
        for start in range(0, taken, _BLOCK):
            stop = min(start + _BLOCK, taken)
            place[..., start:stop] = np.arange(done + start, done + stop, dtype=float)
        pairs[..., : fresh.stop].partition(count - 1)
        done, kept = done + taken, count
    pairs[..., :count].sort()
    best = keys[..., :count]
    values[...] = _flip(best) if largest else best
    indices[...] = places[..., :count]


def _flip(keys: Array) -> Array:
    """Reverse the keys' order, in place. `numpy.negative` is wrong on some strided arrays."""
    flipped: Array = (
        np.multiply(keys, -1, keys) if keys.dtype.kind == "f" else np.invert(keys, keys)
    )
    return flipped


@kernel(Cumulative)
def _cumulative(node: Node) -> Kernel:
    op, dtype = node.op, _ordered_type(node)
    assert isinstance(op, Cumulative)
    combine = np.add if op.reduction == "sum" else np.multiply

    def accumulate(rows: Array, out: Array) -> None:
        length = rows.shape[-1]
        for block in blocks(rows.shape[:-1], _BLOCK // max(length, 4)):
            total = np.full((*rows[block].shape[:-1], 1), combine.identity, dtype)
            for start in range(0, length, _BLOCK):
                part = (*block, slice(start, start + _BLOCK))
                running = np.concatenate([total, rows[part]], -1, dtype=dtype, casting="unsafe")
                combine.accumulate(running, -1, dtype, running)
                out[part] = running[..., :-1] if op.exclusive else running[..., 1:]
                total = running[..., -1:].copy()

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        step = -1 if op.reverse else 1
        rows, out = (_rows(each, op.axis)[..., ::step] for each in (operands[0], results[0]))
        yield partial(accumulate, rows, out)

    return Kernel(Contract(any_strides, any_strides, in_place=(0,)), binder(work))

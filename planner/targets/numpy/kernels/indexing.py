"""Gathering and scattering. numpy's indexing allocates, so it is given a small block at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.errors import InputError, UnsupportedError
from ir.graph import Node
from ir.ops.indexing import GatherElements, GatherND, ScatterElements, ScatterND, UpdateCache
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.movement import check_indices
from planner.targets.numpy.packed import unpacking
from planner.targets.numpy.scratch import Block, blocks
from planner.targets.numpy.strided import TEMPORARY_BYTES, copy_calls

Index = tuple[Array | slice, ...]
Addresses = Callable[[Array, tuple[int, ...]], Iterator[tuple[Block, Index]]]
"""Given the indices and the picked shape: each block of that, and where it is in the data."""

_COMBINATIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_IN_PLACE = Contract(any_strides, any_strides, in_place=(0,))
_BLOCK = TEMPORARY_BYTES // 16


def _positions(block: Block, rank: int) -> list[Array]:
    """The block's own indices on its axes, shaped to broadcast at this rank."""
    return [
        np.arange(each.start, each.stop).reshape(-1, *(1,) * (rank - axis - 1))
        for axis, each in enumerate(block)
    ]


def _addressing(node: Node) -> tuple[Callable[[Array], None], Addresses]:
    """A check of the indices, and the addresses that they give."""
    op, label, shape = node.op, node.label, node.operands[0].type.static_shape
    if isinstance(op, GatherElements | ScatterElements):
        check = partial(check_indices, label, dim=shape[op.axis])
        return check, partial(_element_addresses, op.axis)
    batch = op.batch_rank if isinstance(op, GatherND) else 0

    def check_each(indices: Array) -> None:
        for place in range(indices.shape[-1]):
            check_indices(label, indices[..., place], shape[batch + place])

    return check_each, partial(_tuple_addresses, batch)


def _element_addresses(
    axis: int, indices: Array, picked: tuple[int, ...]
) -> Iterator[tuple[Block, Index]]:
    for block in blocks(picked, _BLOCK):
        index = _positions(block, len(block))
        index[axis] = indices[block].astype(np.intp)
        yield block, tuple(index)


def _tuple_addresses(
    batch: int, indices: Array, picked: tuple[int, ...]
) -> Iterator[tuple[Block, Index]]:
    rank, depth = indices.ndim - 1, indices.shape[-1]
    for block in blocks(picked, _BLOCK // depth):
        tuples = indices[block[:rank]].astype(np.intp)
        places = (tuples[..., place] for place in range(depth))
        yield block, (*_positions(block[:batch], rank), *places, *block[rank:])


@kernel(GatherElements, GatherND)
@unpacking
def _gather(node: Node) -> Kernel:
    check, addresses = _addressing(node)

    def gather(data: Array, indices: Array, out: Array) -> None:
        check(indices)
        for block, index in addresses(indices, out.shape):
            out[block] = data[index]

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        yield partial(gather, operands[0], operands[1], results[0])

    return Kernel(Contract(any_strides, any_strides), binder(work))


@kernel(ScatterElements, ScatterND)
def _scatter(node: Node) -> Kernel:
    assert isinstance(node.op, ScatterElements | ScatterND)
    check, addresses = _addressing(node)
    combine = _COMBINATIONS.get(node.op.combination)
    dtype = node.results[0].type.dtype
    if dtype.is_packed or (combine and dtype.is_object):
        raise UnsupportedError(f"no kernel scatters {dtype} in this way")

    def scatter(indices: Array, updates: Array, out: Array) -> None:
        for block, index in addresses(indices, updates.shape):
            # numpy would copy all of `out` if it couldn't tell that the updates are elsewhere.
            part = np.array(updates[block], updates.dtype)
            if combine:
                combine.at(out, index, part)  # type: ignore[arg-type]
            else:
                out[index] = part

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        data, indices, updates = operands
        if updates.size:
            yield partial(check, indices)
        yield from copy_calls(data, results[0])
        yield partial(scatter, indices, updates, results[0])

    return Kernel(_update_contract(node), binder(work))


def _update_contract(node: Node) -> Contract:
    """The data is replaced only if nothing else of the node has yet to be read from it."""
    data = node.operands[0]
    is_safe = data not in node.operands[1:] and not data.type.dtype.is_object
    return _IN_PLACE if is_safe else Contract(any_strides, any_strides)


@kernel(UpdateCache)
def _update_cache(node: Node) -> Kernel:
    op, label = node.op, node.label
    assert isinstance(op, UpdateCache)
    if node.results[0].type.dtype.is_packed:
        raise UnsupportedError("no kernel updates values that are narrower than a byte")
    room, length = (each.static_shape[op.axis] for each in node.operand_types[:2])

    def check(starts: Array) -> None:
        for start in (int(starts.min()), int(starts.max())):
            if not op.circular and not 0 <= start <= room - length:
                raise InputError(
                    f"{label} was told to write {length} position(s) at {start}, but its cache "
                    f"has {room}. Feed positions from 0 to {room - length}."
                )

    def write(updates: Array, starts: Array, out: Array) -> None:
        for cache, update, start in zip(out, updates, starts, strict=True):
            first = int(start) % room
            head = min(length, room - first)
            for call in (
                *copy_calls(update[:head], cache[first : first + head]),
                *copy_calls(update[head:], cache[: length - head]),
            ):
                call()

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        cache, update, starts = operands
        yield partial(check, starts)
        yield from copy_calls(cache, results[0])
        yield partial(write, update.swapaxes(1, op.axis), starts, results[0].swapaxes(1, op.axis))

    return Kernel(_update_contract(node), binder(work))

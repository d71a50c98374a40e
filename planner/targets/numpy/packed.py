"""Tensors with several elements in a byte, which numpy can't index."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node, Tensor
from ir.op import element_count
from passes.target import Contract, dense
from planner.targets.numpy.calls import Calls, prepared
from planner.targets.numpy.kernel import Factory, Kernel, Thunk
from planner.targets.numpy.scratch import Scratch, scratch_size


def unpack_calls(stored: Array, codes: Array, dtype: DType) -> Calls:
    """Spread packed bytes over the flat uint8 array `codes`, one element in each byte."""
    per_byte = 8 // dtype.bits
    for place in range(per_byte):
        lane = codes[place::per_byte]
        yield partial(np.right_shift, stored[: lane.size], place * dtype.bits, lane)
    yield partial(np.bitwise_and, codes, (1 << dtype.bits) - 1, codes)


def pack_calls(codes: Array, stored: Array, dtype: DType) -> Calls:
    """The inverse of `unpack_calls`. It overwrites `codes`."""
    per_byte = 8 // dtype.bits
    yield partial(np.bitwise_and, codes, (1 << dtype.bits) - 1, codes)
    yield partial(np.copyto, stored, codes[::per_byte])
    for place in range(1, per_byte):
        lane = codes[place::per_byte]
        filled = stored[: lane.size]
        yield partial(np.left_shift, lane, place * dtype.bits, lane)
        yield partial(np.bitwise_or, filled, lane, filled)


def unpacking(factory: Factory) -> Factory:
    """Extend a kernel that only moves elements to packed tensors, by unpacking them in scratch."""

    def make(node: Node) -> Kernel:
        packed = [t for t in (*node.operands, *node.results) if t.type.dtype.is_packed]
        if not packed:
            return factory(node)
        operands, results = (tuple(map(_as_bytes, each)) for each in (node.operands, node.results))
        inner = factory(replace(node, operands=operands, results=results))
        nbytes = sum(scratch_size(element_count(t.type), np.uint8) for t in packed)
        contract = Contract(
            dense,
            dense,
            scratch_bytes=nbytes + inner.contract.scratch_bytes,
            optional_scratch_bytes=inner.contract.optional_scratch_bytes,
        )
        return Kernel(contract, partial(_bind_unpacked, node, inner))

    return make


def _as_bytes(tensor: Tensor) -> Tensor:
    if not tensor.type.dtype.is_packed:
        return tensor
    return Tensor(tensor.name, replace(tensor.type, dtype=DType.UINT8))


def _bind_unpacked(
    node: Node, inner: Kernel, operands: Sequence[Array], results: Sequence[Array], scratch: Array
) -> Thunk:
    room = Scratch(scratch)
    before: list[Thunk] = []
    after: list[Thunk] = []
    arrays = [*operands, *results]
    for index, each in enumerate((*node.operand_types, *node.result_types)):
        if each.dtype.is_packed:
            codes = room.take(element_count(each), np.uint8)
            if index < len(operands):
                before += unpack_calls(arrays[index], codes, each.dtype)
            else:
                after += pack_calls(codes, arrays[index], each.dtype)
            arrays[index] = codes.view(each.dtype.numpy).reshape(each.static_shape)
    move = inner.bind(arrays[: len(operands)], arrays[len(operands) :], room.rest)
    return prepared(lambda: iter((*before, move, *after)))

"""Converters for the operators that only move elements."""

import math
from collections.abc import Sequence
from functools import partial

from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Tensor
from ir.ops.indexing import GatherND
from ir.ops.movement import Gather, Pad
from ir.ops.views import Broadcast, Concat, Identity, Reshape, Slice, Split, Transpose
from planner.frontends.tflite.compute import Converter
from planner.frontends.tflite.scope import Call, expressible


def _reshape(call: Call) -> Tensor:
    """TFLM takes the shape from the result, and ignores the operand that gives it."""
    return call.apply(Reshape(call.result_type().shape), call.operand(0))


def _transpose(call: Call) -> Tensor:
    x = call.operand(0)
    permutation = (call.axis(axis, x.type.rank) for axis in call.integers(1, x.type.rank))
    return call.apply(Transpose(tuple(permutation)), x)


def _slice(call: Call) -> Tensor:
    x = call.operand(0)
    starts, sizes = call.integers(1, x.type.rank), call.integers(2, x.type.rank)
    axes = zip(x.type.static_shape, starts, sizes, strict=True)
    resolved = tuple(dim - start if size == -1 else size for dim, start, size in axes)
    return call.apply(Slice(tuple(starts), resolved), x)


def _strided_slice(call: Call) -> Tensor:
    options, x = call.options("StridedSliceOptions"), call.operand(0)
    expressible(not (options.ellipsis_mask or options.new_axis_mask or options.offset))
    begins = call.integers(1)
    ends, steps = call.integers(2, len(begins)), call.integers(3, len(begins))
    if 0 in steps or len(begins) > x.type.rank:
        raise GraphError(f"{call.label} has a stride of 0, or more ranges than axes")
    ranges = [range(dim) for dim in x.type.static_shape]
    for axis, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        first = None if options.begin_mask >> axis & 1 else begin
        if options.shrink_axis_mask >> axis & 1:
            ranges[axis] = ranges[axis][first:][:1]
        else:
            ranges[axis] = ranges[axis][
                first : None if options.end_mask >> axis & 1 else end : step
            ]
    starts = tuple(each.start if each else 0 for each in ranges)
    strides = tuple(each.step for each in ranges)
    op = Slice(starts, tuple(map(len, ranges)), strides if set(strides) - {1} else ())
    part = call.apply(op, x)
    return call.reshaped(part, call.result_type().shape) if options.shrink_axis_mask else part


def _reverse(call: Call) -> Tensor:
    x = call.operand(0)
    axes = {call.axis(axis, x.type.rank) for axis in call.integers(1)}
    starts = tuple(dim - 1 if axis in axes else 0 for axis, dim in enumerate(x.type.shape))
    steps = tuple(-1 if axis in axes else 1 for axis in range(x.type.rank))
    return call.apply(Slice(starts, x.type.shape, steps), x)


def _split(data_position: int, axis_position: int, call: Call) -> Sequence[Tensor]:
    x = call.operand(data_position)
    axis = call.axis(call.integers(axis_position, 1)[0], x.type.rank)
    parts = [call.result_type(position) for position in range(len(call.operator.outputs))]
    sizes = tuple(part.shape[call.axis(axis, part.rank)] for part in parts)
    return call.apply_many(Split(axis, sizes), x)


def _unpack(call: Call) -> Sequence[Tensor]:
    x = call.operand(0)
    axis = call.axis(call.options("UnpackOptions").axis, x.type.rank)
    shape = (*x.type.shape[:axis], *x.type.shape[axis + 1 :])
    count = len(call.operator.outputs)
    parts = (x,) if count == 1 else call.apply_many(Split(axis, (1,) * count), x)
    return [call.apply(Reshape(shape), part) for part in parts]


def _concatenation(call: Call) -> Tensor:
    options = call.options("ConcatenationOptions")
    expressible(options.fused_activation_function == 0)
    return call.compute(Concat(call.axis(options.axis, call.result_type().rank)), *call.operands())


def _pack(call: Call) -> Tensor:
    shape = call.operand(0).type.shape
    axis = call.axis(call.options("PackOptions").axis, len(shape) + 1)
    widen = Reshape((*shape[:axis], 1, *shape[axis:]))
    parts = [call.apply(widen, operand) for operand in call.operands()]
    return parts[0] if len(parts) == 1 else call.apply(Concat(axis), *parts)


def _amounts(call: Call) -> tuple[tuple[int, ...], tuple[int, ...]]:
    amounts = call.integers(1, 2 * call.operand(0).type.rank)
    return tuple(amounts[::2]), tuple(amounts[1::2])


def _pad(call: Call) -> Tensor:
    value = 0.0
    if call.has(2):
        stored, quantisation = call.constant(2), call.result_type().quantisation
        if stored.size != 1 or call.operand(2).type.dtype is not call.result_type().dtype:
            raise GraphError(f"{call.label} needs one value of its result's type to pad with")
        value = stored.item()
        if quantisation is not None:
            value = quantisation.scale * (value - quantisation.zero_point)
    return call.compute(Pad(*_amounts(call), value=value), call.operand(0))


def _mirror_pad(call: Call) -> Tensor:
    is_symmetric = call.options("MirrorPadOptions").mode == 1
    op = Pad(*_amounts(call), "symmetric" if is_symmetric else "reflect")
    return call.compute(op, call.operand(0))


def _gather(call: Call) -> Tensor:
    options, data, indices = call.options("GatherOptions"), call.operand(0), call.operand(1)
    batch_rank = options.batch_dims + (indices.type.rank if options.batch_dims < 0 else 0)
    return call.compute(Gather(call.axis(options.axis, data.type.rank), batch_rank), data, indices)


def _embedding_lookup(call: Call) -> Tensor:
    table = call.operand(1)
    expressible(table.type.dtype is call.result_type().dtype)
    return call.compute(Gather(), table, call.operand(0))


def _permute_blocks(call: Call, split: tuple[int, ...]) -> Tensor:
    blocks = call.apply(Transpose((0, 1, 3, 2, 4, 5)), call.apply(Reshape(split), call.image(0)))
    return call.apply(Reshape(call.result_type().shape), blocks)


def _space_to_depth(call: Call) -> Tensor:
    batch, height, width, channels = call.image(0).type.static_shape
    block = max(call.options("SpaceToDepthOptions").block_size, 1)
    return _permute_blocks(call, (batch, height // block, block, width // block, block, channels))


def _depth_to_space(call: Call) -> Tensor:
    batch, height, width, channels = call.image(0).type.static_shape
    block = max(call.options("DepthToSpaceOptions").block_size, 1)
    return _permute_blocks(call, (batch, height, width, block, block, channels // block**2))


def _blocks(call: Call) -> tuple[list[int], tuple[int, ...], tuple[int, ...]]:
    """The size of a block on each spatial axis, and the margins before and after every axis."""
    spatial = call.operand(0).type.rank - 2
    expressible(spatial in (1, 2))
    blocks, margins = call.integers(1, spatial), call.integers(2, 2 * spatial)
    if min(blocks) < 1:
        raise GraphError(f"{call.label} has an empty block")
    return blocks, (0, *margins[::2], 0), (0, *margins[1::2], 0)


def _space_to_batch(call: Call) -> Tensor:
    blocks, before, after = _blocks(call)
    expressible(call.operand(0).type.quantisation == call.result_type().quantisation)
    # TFLM pads with whatever its arena held. At best that is a stored 0, which must mean zero.
    quantisation = call.result_type().quantisation
    expressible(not (quantisation and quantisation.zero_point and any(before + after)))
    padded = call.apply(Pad(before, after), call.operand(0))
    batch, *spatial, channels = padded.type.static_shape
    split = (n for dim, block in zip(spatial, blocks, strict=True) for n in (dim // block, block))
    last = 2 * len(blocks) + 1
    order = Transpose((*range(2, last, 2), 0, *range(1, last, 2), last))
    moved = call.apply(order, call.apply(Reshape((batch, *split, channels)), padded))
    return call.apply(Reshape(call.result_type().shape), moved)


def _batch_to_space(call: Call) -> Tensor:
    (blocks, before, _), x = _blocks(call), call.operand(0)
    count, (batches, *spatial, channels) = len(blocks), x.type.static_shape
    batch = batches // math.prod(blocks)
    split = call.apply(Reshape((*blocks, batch, *spatial, channels)), x)
    pairs = (axis for block in range(count) for axis in (count + 1 + block, block))
    moved = call.apply(Transpose((count, *pairs, 2 * count + 1)), split)
    grown = (dim * block for dim, block in zip(spatial, blocks, strict=True))
    whole = call.apply(Reshape((batch, *grown, channels)), moved)
    return call.apply(Slice(before, call.result_type().shape), whole)


def _broadcast(position: int, call: Call) -> Tensor:
    return call.apply(Broadcast(call.result_type().shape), call.operand(position))


def _zeros_like(call: Call) -> Tensor:
    result = call.result_type()
    return call.apply(Broadcast(result.shape), call.literal(0, result.dtype))


def _shape(call: Call) -> Tensor:
    dtype = call.result_type().dtype
    expressible(dtype in (DType.INT32, DType.INT64))
    return call.apply(Identity(), call.literal(call.operand(0).type.static_shape, dtype))


CONVERTERS: dict[str, Converter] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_TO": partial(_broadcast, 0),
    "CONCATENATION": _concatenation,
    "DEPTH_TO_SPACE": _depth_to_space,
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "EXPAND_DIMS": _reshape,
    "FILL": partial(_broadcast, 1),
    "GATHER": _gather,
    "GATHER_ND": lambda call: call.compute(GatherND(), call.operand(0), call.operand(1)),
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RESHAPE": _reshape,
    "REVERSE_V2": _reverse,
    "SHAPE": _shape,
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": _space_to_depth,
    "SPLIT": partial(_split, 1, 0),
    "SPLIT_V": partial(_split, 0, 2),
    "SQUEEZE": _reshape,
    "STRIDED_SLICE": _strided_slice,
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
    "ZEROS_LIKE": _zeros_like,
}

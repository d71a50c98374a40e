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
from planner.frontends.tflite.scope import Context, expressible


def _reshape(context: Context) -> Tensor:
    """TFLM takes the shape from the result, and ignores the operand that gives it."""
    return context.apply(Reshape(context.result_type().shape), context.operand(0))


def _transpose(context: Context) -> Tensor:
    x = context.operand(0)
    permutation = (context.axis(axis, x.type.rank) for axis in context.integers(1, x.type.rank))
    return context.apply(Transpose(tuple(permutation)), x)


def _slice(context: Context) -> Tensor:
    x = context.operand(0)
    starts, sizes = context.integers(1, x.type.rank), context.integers(2, x.type.rank)
    axes = zip(x.type.static_shape, starts, sizes, strict=True)
    resolved = tuple(dim - start if size == -1 else size for dim, start, size in axes)
    return context.apply(Slice(tuple(starts), resolved), x)


def _strided_slice(context: Context) -> Tensor:
    options, x = context.options("StridedSliceOptions"), context.operand(0)
    expressible(not (options.ellipsis_mask or options.new_axis_mask or options.offset))
    begins = context.integers(1)
    ends, steps = context.integers(2, len(begins)), context.integers(3, len(begins))
    if 0 in steps or len(begins) > x.type.rank:
        raise GraphError(f"{context.label} has a stride of 0, or more ranges than axes")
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
    part = context.apply(op, x)
    return context.reshaped(part, context.result_type().shape) if options.shrink_axis_mask else part


def _reverse(context: Context) -> Tensor:
    x = context.operand(0)
    axes = {context.axis(axis, x.type.rank) for axis in context.integers(1)}
    starts = tuple(dim - 1 if axis in axes else 0 for axis, dim in enumerate(x.type.shape))
    steps = tuple(-1 if axis in axes else 1 for axis in range(x.type.rank))
    return context.apply(Slice(starts, x.type.shape, steps), x)


def _split(data_position: int, axis_position: int, context: Context) -> Sequence[Tensor]:
    x = context.operand(data_position)
    axis = context.axis(context.integers(axis_position, 1)[0], x.type.rank)
    parts = [context.result_type(position) for position in range(len(context.operator.outputs))]
    sizes = tuple(part.shape[context.axis(axis, part.rank)] for part in parts)
    return context.apply_many(Split(axis, sizes), x)


def _unpack(context: Context) -> Sequence[Tensor]:
    x = context.operand(0)
    axis = context.axis(context.options("UnpackOptions").axis, x.type.rank)
    shape = (*x.type.shape[:axis], *x.type.shape[axis + 1 :])
    count = len(context.operator.outputs)
    parts = (x,) if count == 1 else context.apply_many(Split(axis, (1,) * count), x)
    return [context.apply(Reshape(shape), part) for part in parts]


def _concatenation(context: Context) -> Tensor:
    options = context.options("ConcatenationOptions")
    expressible(options.fused_activation_function == 0)
    return context.compute(
        Concat(context.axis(options.axis, context.result_type().rank)), *context.operands()
    )


def _pack(context: Context) -> Tensor:
    shape = context.operand(0).type.shape
    axis = context.axis(context.options("PackOptions").axis, len(shape) + 1)
    widen = Reshape((*shape[:axis], 1, *shape[axis:]))
    parts = [context.apply(widen, operand) for operand in context.operands()]
    return parts[0] if len(parts) == 1 else context.apply(Concat(axis), *parts)


def _amounts(context: Context) -> tuple[tuple[int, ...], tuple[int, ...]]:
    amounts = context.integers(1, 2 * context.operand(0).type.rank)
    return tuple(amounts[::2]), tuple(amounts[1::2])


def _pad(context: Context) -> Tensor:
    value = 0.0
    if context.has(2):
        stored, quantisation = context.constant(2), context.result_type().quantisation
        if stored.size != 1 or context.operand(2).type.dtype is not context.result_type().dtype:
            raise GraphError(f"{context.label} needs one value of its result's type to pad with")
        value = stored.item()
        if quantisation is not None:
            value = quantisation.scale * (value - quantisation.zero_point)
    return context.compute(Pad(*_amounts(context), value=value), context.operand(0))


def _mirror_pad(context: Context) -> Tensor:
    is_symmetric = context.options("MirrorPadOptions").mode == 1
    op = Pad(*_amounts(context), "symmetric" if is_symmetric else "reflect")
    return context.compute(op, context.operand(0))


def _gather(context: Context) -> Tensor:
    options, data, indices = (
        context.options("GatherOptions"),
        context.operand(0),
        context.operand(1),
    )
    batch_rank = options.batch_dims + (indices.type.rank if options.batch_dims < 0 else 0)
    return context.compute(
        Gather(context.axis(options.axis, data.type.rank), batch_rank), data, indices
    )


def _embedding_lookup(context: Context) -> Tensor:
    table = context.operand(1)
    expressible(table.type.dtype is context.result_type().dtype)
    return context.compute(Gather(), table, context.operand(0))


def _permute_blocks(context: Context, split: tuple[int, ...]) -> Tensor:
    blocks = context.apply(
        Transpose((0, 1, 3, 2, 4, 5)), context.apply(Reshape(split), context.image(0))
    )
    return context.apply(Reshape(context.result_type().shape), blocks)


def _space_to_depth(context: Context) -> Tensor:
    batch, height, width, channels = context.image(0).type.static_shape
    block = max(context.options("SpaceToDepthOptions").block_size, 1)
    return _permute_blocks(
        context, (batch, height // block, block, width // block, block, channels)
    )


def _depth_to_space(context: Context) -> Tensor:
    batch, height, width, channels = context.image(0).type.static_shape
    block = max(context.options("DepthToSpaceOptions").block_size, 1)
    return _permute_blocks(context, (batch, height, width, block, block, channels // block**2))


def _blocks(context: Context) -> tuple[list[int], tuple[int, ...], tuple[int, ...]]:
    """The size of a block on each spatial axis, and the margins before and after every axis."""
    spatial = context.operand(0).type.rank - 2
    expressible(spatial in (1, 2))
    blocks, margins = context.integers(1, spatial), context.integers(2, 2 * spatial)
    if min(blocks) < 1:
        raise GraphError(f"{context.label} has an empty block")
    return blocks, (0, *margins[::2], 0), (0, *margins[1::2], 0)


def _space_to_batch(context: Context) -> Tensor:
    blocks, before, after = _blocks(context)
    expressible(context.operand(0).type.quantisation == context.result_type().quantisation)
    # TFLM pads with whatever its arena held. At best that is a stored 0, which must mean zero.
    quantisation = context.result_type().quantisation
    expressible(not (quantisation and quantisation.zero_point and any(before + after)))
    padded = context.apply(Pad(before, after), context.operand(0))
    batch, *spatial, channels = padded.type.static_shape
    split = (n for dim, block in zip(spatial, blocks, strict=True) for n in (dim // block, block))
    last = 2 * len(blocks) + 1
    order = Transpose((*range(2, last, 2), 0, *range(1, last, 2), last))
    moved = context.apply(order, context.apply(Reshape((batch, *split, channels)), padded))
    return context.apply(Reshape(context.result_type().shape), moved)


def _batch_to_space(context: Context) -> Tensor:
    (blocks, before, _), x = _blocks(context), context.operand(0)
    count, (batches, *spatial, channels) = len(blocks), x.type.static_shape
    batch = batches // math.prod(blocks)
    split = context.apply(Reshape((*blocks, batch, *spatial, channels)), x)
    pairs = (axis for block in range(count) for axis in (count + 1 + block, block))
    moved = context.apply(Transpose((count, *pairs, 2 * count + 1)), split)
    grown = (dim * block for dim, block in zip(spatial, blocks, strict=True))
    whole = context.apply(Reshape((batch, *grown, channels)), moved)
    return context.apply(Slice(before, context.result_type().shape), whole)


def _broadcast(position: int, context: Context) -> Tensor:
    return context.apply(Broadcast(context.result_type().shape), context.operand(position))


def _zeros_like(context: Context) -> Tensor:
    result = context.result_type()
    return context.apply(Broadcast(result.shape), context.literal(0, result.dtype))


def _shape(context: Context) -> Tensor:
    dtype = context.result_type().dtype
    expressible(dtype in (DType.INT32, DType.INT64))
    return context.apply(Identity(), context.literal(context.operand(0).type.static_shape, dtype))


CONVERTERS: dict[str, Converter] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_TO": partial(_broadcast, 0),
    "CONCATENATION": _concatenation,
    "DEPTH_TO_SPACE": _depth_to_space,
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "EXPAND_DIMS": _reshape,
    "FILL": partial(_broadcast, 1),
    "GATHER": _gather,
    "GATHER_ND": lambda context: context.compute(
        GatherND(), context.operand(0), context.operand(1)
    ),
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

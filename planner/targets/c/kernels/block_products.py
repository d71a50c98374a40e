"""The int8 products that work on blocks of channels: for application processors, or for any."""

import math
from collections.abc import Iterator

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.spatial import Conv, ConvTranspose
from passes.target import Contract, any_strides
from planner.targets.c.kernel import Bound, Call, Fields, Kernel
from planner.targets.c.kernels import products
from planner.targets.c.kernels.convolutions import Convolution, convolutions, pack_blocks, pack_taps
from planner.targets.c.kernels.packed_products import (
    folded_bias,
    is_packable,
    packed_bias,
    zero_point_fields,
)
from planner.targets.c.operands import table
from planner.targets.c.sources import defined_numbers
from planner.targets.shared.fixed_point.products import product_parameters

_SIZES = {**defined_numbers("channels_s8.h", None), **defined_numbers("conv_s8.h", None)}
_BLOCK, _PIXELS, _BUFFER_DEPTH = _SIZES["BLOCK"], _SIZES["TILE_PIXELS"], _SIZES["CONV_S8_DEPTH"]


def block_product(node: Node) -> Kernel | None:
    """For a quantised product that has been checked. None if these kernels don't suit it."""
    if node.operands[0].type.dtype is not DType.INT8 or not is_packable(node):
        return None
    return _depthwise(node) if products.is_depthwise(node) else _blocked(node)


class _Channels:
    """The fields and the tables of channels_s8.h."""

    def __init__(self, node: Node, bound: Bound) -> None:
        parameters, name = product_parameters(node), node.operands[1].name
        rescale, count = parameters.rescale, bound.results[0].shape[-1]
        each = rescale.multipliers * (count // len(rescale.multipliers))
        shifts = [m.shift if m.value else -125 if rescale.in_floats else -2 for m in each]
        rounding = "FLOAT" if rescale.in_floats else "SMALL" if max(shifts) <= -2 else "FIXED"
        limits = {"zero_point": rescale.zero_point, "low": rescale.low, "high": rescale.high}
        self.parameters = parameters
        self.fields: Fields = {
            **zero_point_fields(parameters),
            "range": {**limits, "rounding": f"ROUND_{rounding}"},
        }
        self.scaling = (
            table(f"multipliers for {name}", [m.value for m in each], DType.INT32),
            table(f"shifts for {name}", shifts, DType.INT8),
        )


def _parts(node: Node, bound: Bound) -> Iterator[Convolution]:
    x, weights, *_ = bound.operands
    return convolutions(node.op, x.whole(), weights, bound.results[0], None)


def _depthwise(node: Node) -> Kernel:
    def calls(bound: Bound) -> Iterator[Call]:
        channels = _Channels(node, bound)
        for part in _parts(node, bound):
            weights = part.weights.packed(pack_taps)
            fields = {"channels": part.y.shape[3], "x_extent": part.x.span[1], **part.fields()}
            tensors = (part.x, weights, part.y, packed_bias(node, bound), *channels.scaling)
            yield Call("depthwise_s8", {**fields, **channels.fields}, tensors)

    images, leads = products.dense_channels, products.product_leads(node)
    return Kernel(Contract(images, images, leads=leads, interleaves=True), calls)


def _blocked(node: Node) -> Kernel:
    filters = node.results[0].type.static_shape[-1]
    groups = node.op.groups if isinstance(node.op, Conv | ConvTranspose) else 1
    depth = math.prod(node.operands[1].type.static_shape) // max(filters, 1)
    # One block of filters reads each window once, however deep it is.
    reads_once = depth <= _BUFFER_DEPTH or filters // groups <= _BLOCK
    scratch_bytes = 0 if depth <= _BUFFER_DEPTH else 2 * _PIXELS * (depth + depth % 2 + _BLOCK)

    def calls(bound: Bound) -> Iterator[Call]:
        channels = _Channels(node, bound)
        has_room = bound.scratch and bound.scratch.shape[0] >= scratch_bytes > 0
        scratch = bound.scratch if has_room else None
        for part in _parts(node, bound):
            weights = part.weights.packed(pack_blocks, _BLOCK, 2)
            bias = folded_bias(node, bound, part.weights, channels.parameters)
            fields = {**part.group_fields(), "x_extent": part.x.span[1], **channels.fields}
            yield Call(
                "conv_s8", fields, (part.x, weights, part.y, bias, *channels.scaling, scratch)
            )

    contract = Contract(
        any_strides,
        products.dense_channels,
        leads=products.product_leads(node, 0 if reads_once and groups == 1 else _PIXELS),
        interleaves=True,
        wanted_scratch_bytes=scratch_bytes,
    )
    return Kernel(contract, calls)

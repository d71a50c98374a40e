"""Integer convolutions and matrix products on 32-bit cores: the library's `micro` folder."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node, Tensor
from ir.layout import align
from ir.ops.linalg import Product
from ir.ops.spatial import Conv, ConvTranspose
from passes.target import Contract, any_strides
from planner.targets.c.kernel import Bound, Call, Fields, Kernel, rescale_fields
from planner.targets.c.kernels import products
from planner.targets.c.kernels.convolutions import Convolution, convolutions, pack_taps
from planner.targets.c.kernels.images import Axis
from planner.targets.c.kernels.micro_scaling import scale_tables, stored_results
from planner.targets.c.kernels.packed_products import (
    folded_bias,
    is_packable,
    packed_bias,
    zero_point_fields,
)
from planner.targets.c.operands import Operand, table
from planner.targets.c.sources import defined_numbers
from planner.targets.shared.cpus import Cpu
from planner.targets.shared.fixed_point.products import ProductParameters, product_parameters

_VECTOR_BYTES = 16


class Blocking(NamedTuple):
    """How convolve.h divides one product."""

    pixels: int
    filters: int
    """In a block."""
    depth: int
    """Of a whole window."""
    part: int


def micro_product(node: Node, cpu: Cpu) -> Kernel | None:
    """For a quantised product that has been checked. None if these kernels don't suit it."""
    x, weights, *_ = node.operands
    if not is_packable(node) or 0 in (*x.type.shape, *weights.type.shape):
        return None
    if not products.is_depthwise(node):
        return _tiled(node, cpu)
    return None if x.type.dtype is DType.INT16 and _is_large(weights) else _depthwise(node, cpu)


def _is_large(weights: Tensor) -> bool:
    """Whether a depthwise sum of int16 values could pass 32 bits."""
    assert weights.type.quantisation
    most = defined_numbers("micro/depthwise_s16.h", None)["DEPTHWISE_S16_TAPS"]
    return (
        math.prod(weights.type.static_shape[1:]) > most or weights.type.quantisation.zero_point != 0
    )


def tile_of(rows: int, run: int, dtype: DType, cpu: Cpu) -> Blocking:
    """For a window with this many rows, and values in each."""
    sizes, depth = defined_numbers("multiply.h", cpu), rows * run
    filters = sizes["TILE_FILTERS"]
    if dtype is DType.INT16:
        filters = defined_numbers("conv_s16.c", cpu)["BLOCK_FILTERS"]
    whole, most = (sizes[name] * 8 // dtype.bits for name in ("TILE_DEPTH", "TILE_PART"))
    # A part that stays within a row can be read where it is.
    within = (part for part in range(most, most // 2 - 1, -4) if run % part == 0)
    even = align(-(-depth // -(-depth // most)), _VECTOR_BYTES * 8 // dtype.bits)
    part = depth if depth <= whole else next(within, even)
    return Blocking(defined_numbers("tile.h", cpu)["TILE_PIXELS"], filters, depth, part)


def _parts(node: Node, bound: Bound) -> Iterator[Convolution]:
    x, weights, *_ = bound.operands
    for part in convolutions(node.op, x.whole(), weights, bound.results[0], None):
        if not part.weights.is_empty:
            yield part
            continue
        # Some results of a transposed convolution meet no tap. One that adds nothing serves.
        kind = node.operands[1].type.quantisation
        assert kind
        groups, filters, _, _, channels = part.weights.shape
        nothing = table("no taps", kind.zero_points[:1], DType.INT8).transposed([None] * 5)
        shape = (groups, filters, 1, 1, channels)
        yield replace(part, weights=nothing.broadcast(shape), axes=(Axis(), Axis()))


def _tiled(node: Node, cpu: Cpu) -> Kernel:
    op, dtype = node.op, node.operands[0].type.dtype
    assert isinstance(op, Product)
    filters = node.results[0].type.static_shape[-1]
    groups = op.groups if isinstance(op, Conv | ConvTranspose) else 1
    tile = tile_of(1, math.prod(node.operands[1].type.static_shape) // filters, dtype, cpu)
    sizes = defined_numbers("multiply.h", cpu)

    def calls(bound: Bound) -> Iterator[Call]:
        parameters = product_parameters(node)
        fields, tables = _scaling(node, parameters)
        for part in _parts(node, bound):
            _, _, rows, columns, channels = part.weights.shape
            weights = part.weights.packed(_pack_pairs, sizes["DEPTH_STEP"])
            bias = folded_bias(node, bound, part.weights, parameters)
            layout = {
                "x_extent": part.x.span[1],
                "part": tile_of(rows, columns * channels, dtype, cpu).part,
            }
            yield Call(
                f"conv_s{dtype.bits}",
                {**part.group_fields(), **layout, **fields},
                (part.x, weights, part.y, bias, *tables),
            )

    reads_once = groups == 1 and (tile.part == tile.depth or filters <= tile.filters)
    leads = products.product_leads(node, 0 if reads_once else tile.pixels)
    return Kernel(
        Contract(any_strides, products.dense_channels, leads=leads, interleaves=True), calls
    )


def _depthwise(node: Node, cpu: Cpu) -> Kernel:
    dtype = node.operands[0].type.dtype

    def calls(bound: Bound) -> Iterator[Call]:
        fields, tables = _scaling(node, product_parameters(node))
        for part in _parts(node, bound):
            sizes: Fields = {"channels": part.y.shape[3], **part.fields()}
            if dtype is DType.INT8:
                sizes = {**sizes, "x_extent": part.x.span[1]}
                lanes = defined_numbers("taps.h", cpu)["TAP_LANES"]
                weights = part.weights.packed(_pack_lanes, lanes)
            else:
                weights = part.weights.packed(pack_taps)
            yield Call(
                f"depthwise_s{dtype.bits}",
                {**sizes, **fields},
                (part.x, weights, part.y, packed_bias(node, bound), *tables),
            )

    images, leads = products.dense_channels, products.product_leads(node)
    return Kernel(Contract(images, images, leads=leads, interleaves=True), calls)


def _scaling(node: Node, parameters: ProductParameters) -> tuple[Fields, tuple[Operand, Operand]]:
    rescale, name = parameters.rescale, node.operands[1].name
    channels = node.results[0].type.static_shape[-1]
    zero_points = zero_point_fields(parameters)
    if node.operands[0].type.dtype is DType.INT16:
        tables = scale_tables(name, [(m.value, m.shift) for m in rescale.multipliers], channels)
        return {**zero_points, "rescale": rescale_fields(rescale)}, tables
    results, tables = stored_results(name, rescale, channels)
    return {**zero_points, "results": results}, tables


def _pack_pairs(weights: Array, step: int) -> Array:
    """For multiply.h: a row for each filter, or with a step of four, two filters taking turns."""
    groups, filters = weights.shape[:2]
    rows = weights.reshape(groups, filters, -1)
    rows = np.pad(rows, ((0, 0), (0, filters % 2), (0, -rows.shape[2] % step)))
    if step == 1:
        return rows
    return rows.reshape(-1, 2, rows.shape[2] // 4, 2, 2).transpose(0, 2, 4, 3, 1)


def _pack_lanes(weights: Array, lanes: int) -> Array:
    """As depthwise_s8.h says."""
    rows = weights.reshape(len(weights), -1)
    rows = np.pad(rows, ((0, max(lanes - len(rows), 0)), (0, 0)))
    starts = np.minimum(np.arange(0, len(rows), lanes), len(rows) - lanes)
    return rows[starts[:, None] + np.arange(lanes)].swapaxes(1, 2)

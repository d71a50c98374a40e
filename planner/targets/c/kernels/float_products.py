"""Float convolutions, transposed convolutions and matrix products, with any kind of weights."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ir.dims import Shape
from ir.dtypes import DType
from ir.graph import Node
from ir.layout import align
from ir.ops.linalg import MatMul, Product
from ir.ops.narrow import Narrow, NarrowGather
from ir.ops.spatial import Conv, ConvTranspose
from passes.target import Contract, any_strides
from planner.targets.c.kernel import (
    ELEMENTS,
    Bound,
    Call,
    Fields,
    Kernel,
    element,
    kernel,
    require_dtypes,
)
from planner.targets.c.kernels import products
from planner.targets.c.kernels.convolutions import Convolution, convolutions, pack_blocks, pack_taps
from planner.targets.c.kernels.elementwise import Activation
from planner.targets.c.kernels.images import strides_fields
from planner.targets.c.operands import Constant, Operand, array_operand
from planner.targets.c.sources import defined_numbers, variant
from planner.targets.shared.fixed_point.scaling import supported

_TILE = defined_numbers("conv_f32.h", None)
_PIXELS, _FILTERS = _TILE["CONV_F32_PIXELS"], _TILE["CONV_F32_FILTERS"]

_CACHED_WEIGHT_BYTES = 192 << 10
"""Weights up to this size stay in a desktop core's own cache from one tile to the next."""
_LONG_BAND = 22 * _PIXELS
_FEW_ROWS = 4
"""With no more than these, reading the weights takes longer than multiplying them."""
_VECTOR_BYTES = 32

_FILTERS_LAST = (2, 3, 4, 0, 1)
_CODES = {DType.FLOAT16: "f16", DType.INT8: "s8", DType.UINT8: "u8"}


@dataclass(frozen=True)
class _Weights:
    """How a node's weights are stored: what codes.h needs to know."""

    narrow: Narrow
    codes: Operand
    scales: Operand | None
    zeros: Operand | None

    @staticmethod
    def of(narrow: Narrow | None, operands: Sequence[Operand]) -> "_Weights":
        """From the codes and the operands after them."""
        narrow = narrow or Narrow()
        zeros = operands[narrow.operand_count - 1] if narrow.zero is None else None
        return _Weights(narrow, operands[0], operands[1] if narrow.block else None, zeros)

    def kernel(self, name: str) -> str:
        codes = "u4" if self.narrow.nibbles else _CODES.get(self.codes.dtype)
        return variant(name, codes) if codes else name

    def blocks(self, depth: int, channel_axis: int) -> tuple[Fields, list[Operand | None]]:
        """A `struct blocks`, and its zero points and scales. By default a row is one block."""
        order = (channel_axis, 1 - channel_axis) if self.narrow.block else (0, None)
        zeros, scales = (t and _dense_rows(t, order) for t in (self.zeros, self.scales))
        fields = {
            "size": self.narrow.block or depth,
            "zero": self.narrow.zero or 0,
            "scale_step": scales.strides[0] if scales else 0,
            "zero_step": zeros.strides[0] if zeros else 0,
        }
        return fields, [zeros, scales]


def _dense_rows(constant: Operand, order: Sequence[int | None]) -> Operand:
    """The matrix with its axes in this order. It isn't copied if it is stored that way."""
    assert isinstance(constant.base, Constant)
    stored = constant.base.make()
    if order == (1, 0) and stored.shape == constant.shape and constant.is_dense:
        return array_operand(constant.base.name, stored.T)
    rows = constant.transposed(order)
    return rows if products.dense_channels(rows.shape, rows.strides) else rows.whole()


def _dense_either_way(shape: Shape, strides: Shape) -> bool:
    return products.dense_channels(shape, strides) or strides[-2] == 1


@kernel(Conv, ConvTranspose, MatMul)
def product(node: Node) -> Kernel:
    op, (a, b, *_) = node.op, node.operands
    assert isinstance(op, Product)
    require_dtypes([a] if op.narrow else node.operands, DType.FLOAT32)
    require_dtypes(node.operands[op.factor_count :], DType.FLOAT32)
    is_constant = all(each.is_constant for each in node.operands[1 : op.factor_count])
    supported(is_constant or not op.narrow, "its narrow weights must be constants")
    products.check_windows(node)
    activation, is_depthwise = Activation(op.activation), products.is_depthwise(node)
    is_cached = b.type.is_static and b.type.nbytes <= _CACHED_WEIGHT_BYTES
    band = _PIXELS if is_cached else _LONG_BAND
    is_mapped = _is_mapped(node, op, is_cached)

    def calls(bound: Bound) -> Iterator[Call]:
        weights, (y,) = _Weights.of(op.narrow, bound.operands[1:]), bound.results
        codes = weights.codes
        if is_mapped and b.value is not None and b.type.rank == 2:
            is_by_filter = weights.scales or abs(b.value.strides[0]) < abs(b.value.strides[1])
            order = (1, 0) if is_by_filter else (0, 1)
            codes = _dense_rows(codes, order).transposed(order)
        elif isinstance(op, MatMul) and b.type.rank > 2:
            codes = codes.whole()
        scale, bias, addend = map(bound.whole, (op.scale_index, op.bias_index, op.addend_index))
        for part in convolutions(op, bound.operands[0].whole(), codes, y, addend):
            call = _Part(part, weights, (part.y, scale, bias, part.addend), activation.clamp, band)
            if is_depthwise:
                yield from call.depthwise(bound)
            else:
                yield from call.mapped() if is_mapped else call.general(bound)
        yield from activation.calls(y)

    images = products.dense_channels if is_depthwise else any_strides
    matrices = _dense_either_way if is_mapped else products.dense_channels
    weights = matrices if isinstance(op, MatMul) else any_strides
    leads = products.product_leads(node, None if is_depthwise else band)
    contract = Contract(
        products.operand_strides(node, images, weights, images if op.addend else None),
        images,
        in_place=() if op.addend_index is None else (op.addend_index,),
        # A lead of whole vectors keeps the result as well aligned as the operand.
        leads={index: align(lead, _VECTOR_BYTES) for index, lead in leads.items()},
        interleaves=True,
        scratch_bytes=products.staging_bytes(node),
    )
    return Kernel(contract, calls)


def _is_mapped(node: Node, op: Product, is_cached: bool) -> bool:
    """Whether a matrix product reads its second operand in the layout that it has.

    Packing it pays only where many rows share it, and a model that is also run with few rows would
    then hold two copies of its weights. So would one whose pieces didn't all choose alike.
    """
    (a, b, *_), provenance = node.operands, node.results[0].provenance
    if not isinstance(op, MatMul):
        return False
    if op.narrow and op.narrow.block:
        return True
    is_piece = provenance is not None and provenance.starts is not None
    if b.is_constant and b.type.rank == 2 and (is_cached or is_piece):
        return False
    if not (a.type.is_static and b.type.is_static):
        return True
    rows = math.prod(a.type.static_shape[-2 if b.type.rank > 2 else 0 : -1])
    # Attention to a cache has more keys than queries, and would copy them on every run.
    return rows <= _FEW_ROWS or (not b.is_constant and rows < b.type.static_shape[-1])


@dataclass(frozen=True)
class _Part:
    """One convolution of a product, and the kernels that can compute it."""

    part: Convolution
    weights: _Weights
    epilogue: tuple[Operand | None, ...]
    """The result, the scale, the bias and the addend."""
    clamp: Fields
    band: int

    def _call(self, name: str, fields: Fields, codes: Operand) -> Call:
        zeros = self.weights.zeros and self.weights.zeros.whole()
        fields = {**fields, "zero": self.weights.narrow.zero or 0}
        return Call(self.weights.kernel(name), fields, (self.part.x, codes, *self.epilogue, zeros))

    def depthwise(self, bound: Bound) -> Iterator[Call]:
        part = self.part
        if isinstance(part.weights.base, Constant):
            codes = part.weights.packed(pack_taps)
        else:
            codes, copies = products.staged(part.weights, _FILTERS_LAST, bound)
            yield from copies
        fields = {"channels": part.y.shape[3], **part.fields(), **self.clamp}
        yield self._call("depthwise_f32", fields, codes)

    def general(self, bound: Bound) -> Iterator[Call]:
        codes = self.part.weights
        if isinstance(codes.base, Constant) and not self.part.weight_batch:
            yield self._tiles(codes.packed(pack_blocks, _FILTERS, 1), {"is_packed": True})
        elif bound.scratch:
            codes, copies = products.staged(codes, _FILTERS_LAST, bound)
            yield from copies
            yield self._tiles(codes, {"weight_step": codes.strides[2]})
        else:
            yield self._tiles(codes, {"weight_step": codes.strides[4]})

    def _tiles(self, codes: Operand, layout: Fields) -> Call:
        fields = {**self.part.group_fields(), **layout, "weight_batch": self.part.weight_batch}
        return self._call("conv_f32", {**fields, "band": self.band, **self.clamp}, codes)

    def mapped(self) -> Iterator[Call]:
        x, codes, y = self.part.x, self.part.weights, self.part.y
        filter_step, input_step = codes.strides[1], codes.strides[4]
        if self.weights.scales or not products.dense_channels(codes.shape[:2], codes.strides[:2]):
            blocks, tables = self.weights.blocks(x.shape[3], 1)
            fields: Fields = {"product": self._matrices(filter_step), "blocks": blocks}
            tensors = (x, codes, *self.epilogue, *tables)
            yield Call(self.weights.kernel("dots_f32"), {**fields, "band": self.band}, tensors)
        elif y.shape[1] * y.shape[2] <= _FEW_ROWS and products.dense_channels(y.shape, y.strides):
            yield self._call("sweep_f32", {"product": self._matrices(input_step)}, codes)
        else:
            yield self._tiles(codes, {"weight_step": input_step})

    def _matrices(self, weight_step: int) -> Fields:
        part = self.part
        images = {"x": part.x, "y": part.y, "addend": part.addend}
        return {
            **dict(zip(("images", "rows", "columns", "filters"), part.y.shape, strict=True)),
            "depth": part.x.shape[3],
            **{name: strides_fields(image) for name, image in images.items() if image},
            "weight_step": weight_step,
            "weight_batch": part.weight_batch,
            **self.clamp,
        }


@kernel(NarrowGather)
def gather(node: Node) -> Kernel:
    op, (indices, *table) = node.op, node.operands
    assert isinstance(op, NarrowGather)
    require_dtypes([indices], *ELEMENTS)
    supported(all(each.is_constant for each in table), "its narrow table must be constant")

    def calls(bound: Bound) -> Iterator[Call]:
        weights = _Weights.of(op.narrow, bound.operands[1:])
        codes, (blocks, tables) = _dense_rows(weights.codes, (0, 1)), weights.blocks(op.depth, 0)
        fields: Fields = {
            "picks": math.prod(indices.type.static_shape),
            "index_element": element(indices.type.dtype),
            "rows": codes.shape[0],
            "depth": op.depth,
            "weight_step": codes.strides[0],
            "blocks": blocks,
        }
        tensors = (bound.whole(0), codes, bound.results[0], *tables)
        yield Call(weights.kernel("embed_f32"), fields, tensors)

    return Kernel(Contract(), calls)

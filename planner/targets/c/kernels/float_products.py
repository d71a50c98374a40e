"""Float convolutions, transposed convolutions and matrix products."""

from collections.abc import Iterator

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.linalg import MatMul, Product
from ir.ops.spatial import Conv, ConvTranspose
from passes.allocate.buffers import align
from passes.target import Contract, any_strides
from planner.targets.c.kernel import Bound, Call, Fields, Kernel, kernel, require_dtypes
from planner.targets.c.kernels import products
from planner.targets.c.kernels.convolutions import Convolution, convolutions, pack_blocks, pack_taps
from planner.targets.c.kernels.elementwise import Activation
from planner.targets.c.operands import Constant, Operand

# The tile of conv_f32.h.
_PIXELS = 6
_FILTERS = 16

_CACHED_WEIGHT_BYTES = 192 << 10
"""Weights up to this size stay in a desktop core's own cache from one tile to the next."""
_LONG_BAND = 22 * _PIXELS
_VECTOR_BYTES = 32

_FILTERS_LAST = (2, 3, 4, 0, 1)


@kernel(Conv, ConvTranspose, MatMul)
def product(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Product)
    require_dtypes(node.operands, DType.FLOAT32)
    products.check_windows(node)
    activation, is_depthwise = Activation(op.activation), products.is_depthwise(node)
    band = _PIXELS if node.operands[1].type.nbytes <= _CACHED_WEIGHT_BYTES else _LONG_BAND

    def calls(bound: Bound) -> Iterator[Call]:
        (x, weights, *_), (y,) = bound.operands, bound.results
        if isinstance(op, MatMul) and len(weights.shape) > 2:
            weights = weights.whole()
        scale, bias, addend = map(bound.whole, (op.scale_index, op.bias_index, op.addend_index))
        for part in convolutions(op, x.whole(), weights, y, addend):
            tensors = (part.y, scale, bias, part.addend)
            if is_depthwise:
                yield from _depthwise(part, bound, activation.clamp, tensors)
            else:
                yield from _general(part, bound, {"band": band, **activation.clamp}, tensors)
        yield from activation.calls(y)

    images = products.dense_channels if is_depthwise else any_strides
    weights = products.dense_channels if isinstance(op, MatMul) else any_strides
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


def _depthwise(
    part: Convolution, bound: Bound, fields: Fields, tensors: tuple[Operand | None, ...]
) -> Iterator[Call]:
    if isinstance(part.weights.base, Constant):
        weights = part.weights.packed(pack_taps)
    else:
        weights, copies = products.staged(part.weights, _FILTERS_LAST, bound)
        yield from copies
    fields = {"channels": part.y.shape[3], **part.fields(), **fields}
    yield Call("depthwise_f32", fields, (part.x, weights, *tensors))


def _general(
    part: Convolution, bound: Bound, fields: Fields, tensors: tuple[Operand | None, ...]
) -> Iterator[Call]:
    weights, step = part.weights, 0
    if isinstance(weights.base, Constant) and not part.weight_batch:
        weights = weights.packed(pack_blocks, _FILTERS, 1)
    elif bound.scratch:
        weights, copies = products.staged(weights, _FILTERS_LAST, bound)
        step = weights.strides[2]
        yield from copies
    else:
        step = weights.strides[4]
    layout = {"weight_step": step, "weight_batch": part.weight_batch}
    is_packed = not weights.shape
    fields = {**part.group_fields(), "is_packed": is_packed, **layout, **fields}
    yield Call("conv_f32", fields, (part.x, weights, *tensors))

"""Quantised arithmetic whose scales and zero points are operands."""

from collections.abc import Iterator, Sequence

import numpy as np

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.integer import DequantiseLinear, IntegerConv, IntegerMatMul, QuantiseLinear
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
from planner.targets.c.kernels.images import (
    Axis,
    as_image,
    check_window,
    sliding_fields,
    strides_fields,
    window_axes,
)
from planner.targets.c.kernels.walks import elementwise_calls, elementwise_contract
from planner.targets.c.operands import Constant, Operand, with_rank
from planner.targets.shared.fixed_point.scaling import supported

_ANY = Contract(any_strides, any_strides, interleaves=True)


@kernel(QuantiseLinear, DequantiseLinear)
def linear_map(node: Node) -> Kernel:
    quantises, ends = isinstance(node.op, QuantiseLinear), (node.operands[0], node.results[0])
    real, stored = ends if quantises else ends[::-1]
    require_dtypes([real], DType.FLOAT32)
    narrow = (DType.INT8, DType.UINT8, DType.INT16, DType.UINT16)
    require_dtypes([stored], *(narrow if quantises else (t for t in ELEMENTS if t.is_integer)))
    limits = np.iinfo(stored.type.dtype.numpy)
    fields: Fields = {
        "quantises": quantises,
        "element": element(stored.type.dtype),
        "low": float(limits.min),
        "high": float(limits.max),
    }

    def calls(bound: Bound) -> Iterator[Call]:
        tensors = zip(("x", "scale", "zero", "y"), (*bound.operands, *bound.results), strict=True)
        return elementwise_calls("linear_map", fields, dict(tensors))

    return Kernel(elementwise_contract(node), calls)


@kernel(IntegerConv)
def convolution(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, IntegerConv)
    check_window(op.window, node.operands[0].type, channels_last=False)

    def calls(bound: Bound) -> Iterator[Call]:
        x, weights, y = (as_image(t, False) for t in (*bound.operands[:2], *bound.results))
        parameters = [each.broadcast(y.shape) for each in bound.operands[2:]]
        yield _call(
            x,
            weights.transposed((None, 0, 1, 2, 3)),
            y,
            parameters,
            window_axes(op.window),
            op.groups,
        )

    return Kernel(_ANY, calls)


@kernel(IntegerMatMul)
def matrix_product(node: Node) -> Kernel:
    a_zero, b_zero = (each.shape for each in node.operand_types[2:4])
    supported(
        a_zero[-1:] in ((), (1,)) and b_zero[-2:-1] in ((), (1,)),
        "its zero points must not vary along the axis that it sums",
    )

    def calls(bound: Bound) -> Iterator[Call]:
        (a, b, *given), (y,) = bound.operands, bound.results
        batch, last = y.shape[:-2], len(b.shape) - 1
        b = _dense_depth(b.transposed((*range(last - 1), last, last - 1)))
        factors = (each.broadcast((*batch, *each.shape[-2:])) for each in (a, b))
        parameters = (each.broadcast(y.shape) for each in given)
        for weights, *images in with_rank([*reversed([*factors]), y, *parameters], 3):
            x, result, *rest = (each.transposed((0, None, 1, 2)) for each in images)
            yield _call(
                x, weights.transposed((0, 1, None, None, 2)), result, rest, (Axis(), Axis()), 1
            )

    return Kernel(_ANY, calls)


def _dense_depth(weights: Operand) -> Operand:
    """Constants are stored so that each sum reads them in order."""
    return weights.whole() if isinstance(weights.base, Constant) else weights


def _call(
    x: Operand,
    weights: Operand,
    y: Operand,
    parameters: Sequence[Operand],
    axes: tuple[Axis, Axis],
    groups: int,
) -> Call:
    """The weights are `[image, filter, row, column, channel]`."""
    fields = {
        **sliding_fields(axes, x, y),
        "groups": groups,
        "channels": weights.shape[4],
        "filters": y.shape[3] // groups,
        "is_x_signed": x.dtype is DType.INT8,
        "is_weight_signed": weights.dtype is DType.INT8,
        "y_element": element(y.dtype),
        "parameters": [strides_fields(each) for each in parameters],
        "weights": strides_fields(weights.transposed((1, 2, 3, 4))),
        "weight_batch": weights.strides[0],
    }
    return Call("conv_dynamic", fields, (x, weights, y, *parameters))

"""What the tuned integer products share, on any CPU: constant weights, packed ahead of time."""

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node
from ir.ops.linalg import Product
from ir.ops.spatial import Conv, ConvTranspose
from planner.targets.c.kernel import Bound, Fields
from planner.targets.c.operands import Constant, Operand, table
from planner.targets.shared.fixed_point.products import ProductParameters


def is_packable(node: Node) -> bool:
    """For a quantised product that has been checked."""
    op, weights = node.op, node.operands[1].type
    assert isinstance(op, Product) and weights.quantisation
    return (
        all(each.is_constant for each in node.operands[1:])
        and weights.dtype is DType.INT8
        and len(set(weights.quantisation.zero_points)) == 1
        and not op.dtype
        and (op.channels_last if isinstance(op, Conv | ConvTranspose) else weights.rank == 2)
    )


def zero_point_fields(parameters: ProductParameters) -> Fields:
    return {
        "x_zero_point": parameters.input_zero_point,
        "weight_zero_point": parameters.weight_zero_points[0],
    }


def packed_bias(node: Node, bound: Bound) -> Operand:
    """As wide as the sums, and among the packed constants, so that whole vectors can be loaded."""
    return _bias(node, bound).packed(np.asarray, _sum_dtype(node).numpy)


def folded_bias(
    node: Node, bound: Bound, weights: Operand, parameters: ProductParameters
) -> Operand:
    """Less what x's zero point adds to each sum, so that the kernel needn't subtract it."""
    zero, weight_zero = parameters.input_zero_point, parameters.weight_zero_points[0]
    bias, dtype = _bias(node, bound), _sum_dtype(node)

    def make() -> Array:
        values = weights.values()
        totals = values.sum(axis=(2, 3, 4), dtype=np.int64) - weight_zero * values[:1, :1].size
        return np.asarray(bias.values().reshape(-1) - zero * totals.reshape(-1)).astype(dtype.numpy)

    name = f"bias for {node.operands[1].name}"
    return Operand(Constant((weights, bias, zero, weight_zero, dtype), name, make), dtype, (), ())


def _bias(node: Node, bound: Bound) -> Operand:
    assert isinstance(node.op, Product)
    given = bound.whole(node.op.bias_index)
    return given or table("no bias", [0] * bound.results[0].shape[-1], DType.INT32)


def _sum_dtype(node: Node) -> DType:
    return DType.INT32 if node.operands[0].type.dtype is DType.INT8 else DType.INT64

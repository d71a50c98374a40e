"""Element-wise operators on quantised numbers."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from ir.dtypes import DType
from ir.graph import Node, Tensor
from ir.ops import elementwise as ops
from ir.ops.elementwise import SquaredDifference
from ir.types import TensorType
from planner.targets.c.kernel import (
    Bound,
    Call,
    Fields,
    Kernel,
    cpu_kernel,
    element,
    kernel,
    multiplier_fields,
    require_dtypes,
    rescale_fields,
)
from planner.targets.c.kernels.elementwise import COMPARISONS
from planner.targets.c.kernels.micro_scaling import is_quick, product_fields, sum_fields
from planner.targets.c.kernels.walks import elementwise_calls, elementwise_contract
from planner.targets.c.operands import Operand, table
from planner.targets.shared.cpus import Cpu
from planner.targets.shared.fixed_point import binary, functions, unary
from planner.targets.shared.fixed_point.scaling import Rescale, affine, supported


def squash_table() -> Operand:
    return table("sigmoid", functions.sigmoid_table(), DType.UINT16)


def squash_fields(scaling: unary.SigmoidInput) -> Fields:
    return {"multiplier": scaling.multiplier, "shift": scaling.shift}


def requantise_fields(x: Tensor, y: Tensor) -> Fields:
    elements = {"x_element": element(x.type.dtype), "y_element": element(y.type.dtype)}
    if x.type.quantisation and y.type.quantisation:
        change = unary.requantisation(x, y)
        rescale = rescale_fields(change.rescale)
        return {**elements, "x_zero_point": change.zero_point, "rescale": rescale}
    require_dtypes([y if x.type.quantisation else x], DType.FLOAT32)
    if x.type.quantisation:
        source = affine(x, unary.STORED)
        return {**elements, "x_zero_point": source.zero_point, "scale": source.scale}
    result = affine(y, unary.STORED)
    limits = {"zero_point": result.zero_point, "low": result.low, "high": result.high}
    return {**elements, "scale": result.scale, "rescale": limits}


def _mapping(
    node: Node,
    name: str,
    fields: Fields,
    lookup: Callable[[], Operand | None] = lambda: None,
    is_swapped: bool = False,
) -> Kernel:
    def calls(bound: Bound) -> Iterator[Call]:
        names = ("a", "b", "y") if len(bound.operands) == 2 else ("x", "y")
        operands = bound.operands[::-1] if is_swapped else bound.operands
        tensors = dict(zip(names, (*operands, *bound.results), strict=True))
        return elementwise_calls(name, fields, tensors, lookup())

    return Kernel(elementwise_contract(node), calls)


@kernel(ops.Requantise, numbers="quantised")
def requantise(node: Node) -> Kernel:
    return _mapping(node, "requantise", requantise_fields(node.operands[0], node.results[0]))


@kernel(ops.Unary, numbers="quantised")
def function(node: Node) -> Kernel:
    op, x, y = node.op, node.operands[0].type, node.results[0].type
    if x.dtype is DType.INT16 and isinstance(op, unary.RAMPS):
        return _mapping(node, "unary_s16", _ramp_fields(unary.ramp(node)))
    if x.dtype is DType.INT16 and isinstance(op, ops.Sigmoid | ops.Tanh):
        squash = squash_fields(unary.sigmoid_input(node))
        fields: Fields = {"operation": f"S16_{op.kind.upper()}", "squash": squash}
        return _mapping(node, "unary_s16", fields, squash_table)
    unary.unary_function(node)
    return _mapping(node, "lookup_s8", {}, lambda: _results(op, x.with_shape(()), y.with_shape(())))


@lru_cache(maxsize=256)
def _results(op: ops.Unary, x: TensorType, y: TensorType) -> Operand:
    """Cached, since every piece of a tiled operator has the same table."""
    node = Node(op, (Tensor("x", x),), (Tensor("y", y),))
    return table(op.kind, unary.unary_table(node), DType.INT8)


def _ramp_fields(ramp: unary.Ramp) -> Fields:
    return {
        "operation": "S16_MIRRORED_RAMP" if ramp.mirrored else "S16_RAMP",
        "x_zero_point": ramp.input_zero_point,
        "negative_sign": ramp.sign,
        "positive": multiplier_fields(ramp.positive),
        "negative": multiplier_fields(ramp.negative),
        "zero_point": ramp.zero_point,
        "low": ramp.low,
        "high": ramp.high,
    }


def _pair(node: Node, zero_points: tuple[int, int], fields: Fields) -> Kernel:
    kind = node.op.kind
    shared: Fields = {
        "operation": f"QUANTISED_{COMPARISONS.get(kind, kind.upper())}",
        "element": element(node.operands[0].type.dtype),
        "y_element": element(node.results[0].type.dtype),
        "a_zero_point": zero_points[0],
        "b_zero_point": zero_points[1],
    }
    return _mapping(node, "binary_int", {**shared, **fields})


def _alignment_fields(alignment: binary.Alignment) -> Fields:
    a, b = map(multiplier_fields, alignment.multipliers)
    return {"left_shift": alignment.left_shift, "a_multiplier": a, "b_multiplier": b}


def _is_micro(node: Node, rescale: Rescale, cpu: Cpu | None) -> bool:
    is_int8 = node.results[0].type.dtype is DType.INT8
    return bool(cpu and cpu.is_microcontroller and is_int8) and is_quick(rescale.multipliers[0])


@cpu_kernel(ops.Add, ops.Sub, SquaredDifference, numbers="quantised")
def add(node: Node, cpu: Cpu | None) -> Kernel:
    parameters = binary.add_parameters(node)
    if _is_micro(node, parameters.rescale, cpu) and not isinstance(node.op, SquaredDifference):
        fields, is_swapped = sum_fields(parameters, isinstance(node.op, ops.Sub))
        return _mapping(node, "binary_s8", fields, is_swapped=is_swapped)
    alignment, rescale = parameters.alignment, rescale_fields(parameters.rescale)
    return _pair(node, alignment.zero_points, {**_alignment_fields(alignment), "rescale": rescale})


@cpu_kernel(ops.Mul, numbers="quantised")
def multiply(node: Node, cpu: Cpu | None) -> Kernel:
    parameters = binary.mul_parameters(node)
    if _is_micro(node, parameters.rescale, cpu):
        return _mapping(node, "binary_s8", product_fields(parameters))
    return _pair(node, parameters.zero_points, {"rescale": rescale_fields(parameters.rescale)})


@kernel(ops.PRelu, numbers="quantised")
def prelu(node: Node) -> Kernel:
    parameters = binary.prelu_parameters(node)
    fields = {
        "b_multiplier": multiplier_fields(parameters.negative.multipliers[0]),
        "rescale": rescale_fields(parameters.positive),
    }
    return _pair(node, parameters.zero_points, fields)


@kernel(ops.Comparison, numbers="quantised")
def compare(node: Node) -> Kernel:
    supported(node.op.kind in COMPARISONS, "no C kernel for quantised operands")
    alignment = binary.comparison_alignment(node)
    return _pair(node, alignment.zero_points, _alignment_fields(alignment))

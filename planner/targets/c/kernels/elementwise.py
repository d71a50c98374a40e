"""Element-wise operators on plain numbers, and the activations that other operators fuse."""

import math
from collections.abc import Iterator
from dataclasses import astuple

from ir.dtypes import DType
from ir.graph import Node
from ir.op import Op
from ir.ops import elementwise as ops
from ir.ops.normalisation import ChannelAffine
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
from planner.targets.c.kernels.walks import copy_calls, elementwise_calls, elementwise_contract
from planner.targets.c.operands import Operand
from planner.targets.shared.fixed_point.scaling import supported

# By operator, as the library's enumerators name them.
COMPARISONS = {
    "Equal": "EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_OR_EQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_OR_EQUAL",
}
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min")
_FLOAT_BINARY = {name: name.upper() for name in (*_ARITHMETIC, "Pow", "PRelu")}
_FLOAT_UNARY = {
    **{name: name.upper() for name in ("Abs", "Ceil", "Clip", "Cos", "Elu", "Erf", "Exp", "Floor")},
    **{name: name.upper() for name in ("Gelu", "Log", "Neg", "Reciprocal", "Round", "Rsqrt")},
    **{name: name.upper() for name in ("Sigmoid", "Silu", "Sin", "Sqrt", "Tanh")},
    "HardSigmoid": "HARD_SIGMOID",
    "HardSwish": "HARD_SWISH",
    "LeakyRelu": "LEAKY_RELU",
    "Relu": "CLIP",
    "ReplaceNaN": "REPLACE_NAN",
}
_SCALAR = {
    **{name: name.upper() for name in (*_ARITHMETIC, "And", "Or", "Xor", "Not", "Neg", "Abs")},
    **COMPARISONS,
    "Cast": "CAST",
    "IsNaN": "IS_NAN",
}


def _operation(op: Op, known: dict[str, str], dtype: DType = DType.FLOAT32) -> str:
    supported(op.kind in known, f"no C kernel for {op.kind} of {dtype}")
    return known[op.kind]


def _unary_fields(op: ops.Unary) -> Fields:
    operation = _operation(op, _FLOAT_UNARY)
    if isinstance(op, ops.Gelu):
        return {"operation": "UNARY_GELU_TANH" if op.approximate else "UNARY_GELU"}
    parameters = astuple(ops.Clip(0.0) if isinstance(op, ops.Relu) else op)
    named = zip(("alpha", "beta"), map(float, parameters), strict=False)
    return {"operation": f"UNARY_{operation}", **dict(named)}


class Activation:
    """A fused float activation. Kernels only clamp, so any other is a second pass, in place."""

    def __init__(self, op: ops.Unary | None) -> None:
        op = ops.Clip(0.0) if isinstance(op, ops.Relu) else op or ops.Clip()
        low, high = (op.low, op.high) if isinstance(op, ops.Clip) else (-math.inf, math.inf)
        self.clamp: Fields = {"low": float(low), "high": float(high)}
        self._second_pass = None if isinstance(op, ops.Clip) else _unary_fields(op)

    def calls(self, result: Operand) -> Iterator[Call]:
        if self._second_pass:
            yield from elementwise_calls("unary_f32", self._second_pass, {"x": result, "y": result})


def binary_calls(op: ops.Binary, a: Operand, b: Operand, y: Operand) -> Iterator[Call]:
    activation = Activation(op.activation)
    fields = {"operation": f"BINARY_{_operation(op, _FLOAT_BINARY)}", **activation.clamp}
    yield from elementwise_calls("binary_f32", fields, {"a": a, "b": b, "y": y})
    yield from activation.calls(y)


@kernel(ops.Unary)
def unary(node: Node) -> Kernel:
    assert isinstance(node.op, ops.Unary)
    if node.operands[0].type.dtype is not DType.FLOAT32:
        return scalar(node)
    fields = _unary_fields(node.op)

    def calls(bound: Bound) -> Iterator[Call]:
        tensors = {"x": bound.operands[0], "y": bound.results[0]}
        return elementwise_calls("unary_f32", fields, tensors)

    return Kernel(elementwise_contract(node), calls)


@kernel(ops.Binary)
def binary(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, ops.Binary)
    if node.operands[0].type.dtype is not DType.FLOAT32:
        return scalar(node)
    _operation(op, _FLOAT_BINARY)
    Activation(op.activation)
    return Kernel(
        elementwise_contract(node),
        lambda bound: binary_calls(op, bound.operands[0], bound.operands[1], bound.results[0]),
    )


@kernel(ops.Comparison, ops.IsNaN)
@kernel(ops.Max, ops.Min, numbers="quantised")
def scalar(node: Node) -> Kernel:
    """For what is rare enough to be computed one element at a time."""
    op, dtype = node.op, node.operands[0].type.dtype
    require_dtypes((*node.operands, *node.results), *ELEMENTS)
    supported(
        not isinstance(op, ops.Binary) or op.activation is None,
        f"no C kernel fuses an activation for {dtype}",
    )
    fields = {
        "operation": f"SCALAR_{_operation(op, _SCALAR, dtype)}",
        "operand_element": element(dtype),
        "result_element": element(node.results[0].type.dtype),
    }

    def calls(bound: Bound) -> Iterator[Call]:
        tensors = {"a": bound.operands[0], "b": bound.operands[-1], "y": bound.results[0]}
        return elementwise_calls("scalar", fields, tensors)

    return Kernel(elementwise_contract(node), calls)


@kernel(ops.Cast, numbers="any")
def cast(node: Node) -> Kernel:
    if node.operands[0].type.dtype is not node.results[0].type.dtype:
        return scalar(node)
    contract = elementwise_contract(node)
    return Kernel(contract, lambda bound: copy_calls(bound.operands[0], bound.results[0]))


@kernel(ops.Where, numbers="any")
def where(node: Node) -> Kernel:
    def calls(bound: Bound) -> Iterator[Call]:
        (condition, a, b), (y,) = bound.operands, bound.results
        tensors = {"condition": condition, "a": a, "b": b, "y": y}
        return elementwise_calls("where", {"element_bytes": y.itemsize}, tensors)

    return Kernel(elementwise_contract(node), calls)


@kernel(ChannelAffine)
def channel_affine(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, ChannelAffine)
    require_dtypes(node.operands, DType.FLOAT32)

    def calls(bound: Bound) -> Iterator[Call]:
        (x, scale, bias), (y,) = bound.operands, bound.results
        axes = [0 if axis == op.axis else None for axis in range(len(x.shape))]
        yield from binary_calls(ops.Mul(), x, scale.transposed(axes), y)
        yield from binary_calls(ops.Add(), y, bias.transposed(axes), y)

    return Kernel(Contract(any_strides, any_strides, in_place=(0,), interleaves=True), calls)

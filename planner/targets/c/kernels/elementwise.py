"""Element-wise operators on plain numbers, and the activations that other operators fuse."""

import math
import re
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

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
from planner.targets.c.operands import Operand, table
from planner.targets.shared.fixed_point.scaling import supported

COMPARISONS = {
    "Equal": "EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_OR_EQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_OR_EQUAL",
}
_HALVES = (DType.FLOAT16, DType.BFLOAT16)


def _enumerators(kinds: str) -> dict[str, str]:
    """By operator, as the library names them."""
    words = {kind: re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", kind) for kind in kinds.split()}
    return {kind: word.upper() for kind, word in words.items()}


_ARITHMETIC = "Add Sub Mul Div Max Min Pow"
_FLOAT_BINARY = _enumerators(f"{_ARITHMETIC} Mod PRelu SquaredDifference")
_FLOAT_UNARY = {"Relu": "CLIP"} | _enumerators(
    "Abs Ceil Clip Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Neg Reciprocal "
    "ReplaceNaN Round Rsqrt Sigmoid Sign Silu Sin Softplus Softsign Sqrt Tanh"
)
_TESTS = COMPARISONS | _enumerators("Cast IsNaN")
_INTEGER = _TESTS | _enumerators(
    f"{_ARITHMETIC} Abs And FloorDiv Mod Neg Not Or PRelu ShiftLeft ShiftRight Sign "
    "SquaredDifference TruncatedMod Xor"
)
_REAL = _TESTS | _enumerators(
    f"{_ARITHMETIC} Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log "
    "Log1p Neg Reciprocal Round Sin Sinh Sqrt Tan Tanh TruncatedMod"
)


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
    dtype = node.operands[0].type.dtype
    if isinstance(node.op, ops.Clip | ops.Relu) and dtype.is_integer:
        return _integer_clip(node, node.op if isinstance(node.op, ops.Clip) else ops.Clip(0))
    if dtype is not DType.FLOAT32 or node.op.kind not in _FLOAT_UNARY:
        return scalar(node)
    fields = _unary_fields(node.op)

    def calls(bound: Bound) -> Iterator[Call]:
        tensors = {"x": bound.operands[0], "y": bound.results[0]}
        return elementwise_calls("unary_f32", fields, tensors)

    return Kernel(elementwise_contract(node), calls)


def _integer_clip(node: Node, op: ops.Clip) -> Kernel:
    require_dtypes(node.operands, *ELEMENTS)
    dtype = node.operands[0].type.dtype
    limits = np.iinfo(dtype.numpy)

    def calls(bound: Bound) -> Iterator[Call]:
        (x,), (y,) = bound.operands, bound.results
        low, high = (
            table("limit", [int(min(max(each, limits.min), limits.max))], dtype).transposed(())
            for each in (op.low, op.high)
        )
        yield from scalar_calls(ops.Max(), x, low, y)
        yield from scalar_calls(ops.Min(), y, high, y)

    return Kernel(elementwise_contract(node), calls)


@kernel(ops.Binary)
def binary(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, ops.Binary)
    if node.operands[0].type.dtype is not DType.FLOAT32 or op.kind not in _FLOAT_BINARY:
        return scalar(node)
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
    require_dtypes((*node.operands, *node.results), *ELEMENTS, DType.FLOAT64)
    supported(
        not isinstance(op, ops.Binary) or op.activation is None,
        f"no C kernel fuses an activation for {dtype}",
    )
    _scalar_operation(op, dtype, node.results[0].type.dtype)
    return Kernel(
        elementwise_contract(node),
        lambda bound: scalar_calls(op, bound.operands[0], bound.operands[-1], bound.results[0]),
    )


def _scalar_operation(op: Op, operand: DType, result: DType) -> tuple[str, str]:
    """The kernel, and its name for the operator."""
    if DType.FLOAT64 in (operand, result) or (operand.is_float and op.kind not in _TESTS):
        return "scalar_real", f"REAL_{_operation(op, _REAL, operand)}"
    return "scalar", f"SCALAR_{_operation(op, _INTEGER, operand)}"


def scalar_calls(op: Op, a: Operand, b: Operand, y: Operand) -> Iterator[Call]:
    name, operation = _scalar_operation(op, a.dtype, y.dtype)
    elements = {"operand_element": element(a.dtype), "result_element": element(y.dtype)}
    return elementwise_calls(name, {"operation": operation, **elements}, {"a": a, "b": b, "y": y})


@kernel(ops.Cast, ops.Bitcast, numbers="any")
def cast(node: Node) -> Kernel:
    source, result = node.operands[0].type.dtype, node.results[0].type.dtype
    contract = elementwise_contract(node)
    if source is result or isinstance(node.op, ops.Bitcast):
        return Kernel(contract, lambda bound: copy_calls(bound.operands[0], bound.results[0]))
    half, other = (source, result) if source in _HALVES else (result, source)
    if half not in _HALVES or other is not DType.FLOAT32:
        return scalar(node)
    fields = {"widens": source is half, "is_bfloat": half is DType.BFLOAT16}

    def calls(bound: Bound) -> Iterator[Call]:
        tensors = {"x": bound.operands[0], "y": bound.results[0]}
        return elementwise_calls("cast_half", fields, tensors)

    return Kernel(contract, calls)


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

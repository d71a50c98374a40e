"""The bodies that ONNX's schemas give for operators that are defined by other operators."""

from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from onnx import helper

from ir.errors import UnsupportedError
from ir.graph import Tensor
from planner.frontends.onnx.builder import Value
from planner.frontends.onnx.tensors import DTYPE_CODES


def schema_body(
    schema: Any,
    opset: int,
    node: onnx.NodeProto,
    attributes: Iterable[onnx.AttributeProto],
    operands: Sequence[Value | None],
) -> onnx.FunctionProto:
    """`schema` is an `OpSchema`, whose methods for bodies have no type stubs."""
    try:
        if schema.has_context_dependent_function:
            call = onnx.NodeProto(
                op_type=node.op_type,
                input=[f"x{index}" if each else "" for index, each in enumerate(operands)],
                output=node.output,
                attribute=attributes,
            )
            body = schema.get_context_dependent_function_with_opset_version(
                _closest(schema.context_dependent_function_opset_versions, opset),
                call.SerializeToString(),
                [_type_proto(each).SerializeToString() for each in operands],
            )
        else:
            version = _closest(schema.function_opset_versions, opset)
            body = schema.get_function_with_opset_version(version)
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
        raise UnsupportedError(f"ONNX can't expand it ({error}). Check its attributes.") from None
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(body)
    if not function.node:
        raise UnsupportedError("ONNX can't expand it. Check its attributes and its inputs' types.")
    return function


def _closest(versions: Sequence[int], opset: int) -> int:
    """A body may be written in a later opset than the operator that it defines."""
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_proto(value: Value | None) -> onnx.TypeProto:
    if value is None or value == ():
        return onnx.TypeProto()
    if not isinstance(value, Tensor):
        return helper.make_sequence_type_proto(_type_proto(value[0]))
    shape = [dim if isinstance(dim, int) else str(dim) for dim in value.type.shape]
    return helper.make_tensor_type_proto(DTYPE_CODES.get(value.type.dtype, 0), shape)

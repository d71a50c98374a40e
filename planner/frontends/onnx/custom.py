"""Nodes of a custom domain, which resolve to the operators that the user has registered."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from onnx import helper

from ir.graph import Tensor
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import Converter, resolves
from planner.frontends.onnx.structure import text
from planner.targets.numpy.custom import is_registered, registered


@resolves
def _resolve(domain: str, op_type: str) -> Converter | None:
    name = f"{domain}.{op_type}"
    return partial(_convert, name) if domain and is_registered(name) else None


def _convert(name: str, node: Context, g: Builder) -> Sequence[Tensor]:
    operands = node.operands()
    attributes = {
        text(key): _decoded(helper.get_attribute_value(attribute))
        for key, attribute in node.attributes.items()
    }
    op = registered(name)._op(tuple(operand.type for operand in operands), attributes)
    return g.emit(op, *operands)


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return text(value) if isinstance(value, bytes) else value

"""Giving a model's float inputs and outputs the integer types that it first and last has."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ir.dtypes import DType
from ir.errors import InputError
from ir.graph import Graph, Node, Tensor
from ir.op import ViewOp
from ir.ops.elementwise import Requantise
from ir.ops.integer import DequantiseLinear, QuantiseLinear
from ir.ops.views import Identity
from ir.rewrite import replace_tensors
from ir.types import TensorType
from passes.rewrite.quantise.weights import linear_type


class _End(NamedTuple):
    floats: list[Tensor]
    """An input or an output, and its views as far as the conversions."""
    conversions: list[Node]


def with_quantised_ends(graph: Graph) -> Graph:
    """An input that is only quantised, or an output that is only dequantised, keeps its name and
    shape, and becomes those integers. Any other stays as it is."""
    retyped: dict[Tensor, Tensor] = {}
    dropped: set[Node] = set()
    for end in (*_inputs(graph), *_outputs(graph)):
        kinds = set(map(_stored_type, end.conversions))
        if len(kinds) == 1 and (kind := kinds.pop()):
            retyped |= {t: replace(t, type=kind.with_shape(t.type.shape)) for t in end.floats}
            dropped.update(end.conversions)
    if not retyped and any(each.type.dtype.is_float for each in (*graph.inputs, *graph.outputs)):
        raise InputError(
            "--quantised-io has nothing to change: no float input goes only to a quantising "
            "operator with one constant scale, and no output comes from a dequantising one. "
            "Quantise the model statically, or leave the option out."
        )
    nodes = (
        replace(node, op=Identity(), operands=node.operands[:1]) if node in dropped else node
        for node in graph.nodes
    )
    return replace_tensors(replace(graph, nodes=tuple(nodes)), retyped)


def _inputs(graph: Graph) -> Iterator[_End]:
    for tensor in graph.inputs:
        floats, conversions = [tensor], []
        for each in floats:
            for node in graph.reader_nodes(each):
                if isinstance(node.op, ViewOp):
                    floats += node.results
                else:
                    conversions.append(node)
        if graph.observed.isdisjoint(floats) and all(map(_quantises, conversions)):
            yield _End(floats, conversions)


def _outputs(graph: Graph) -> Iterator[_End]:
    lasting = {*graph.kept, *(state.next for state in graph.states)}
    for node in graph.nodes:
        if isinstance(node.op, DequantiseLinear | Requantise) and _is_real(node.results[0]):
            floats, is_private = [node.results[0]], not node.operands[0].is_constant
            for each in floats:
                readers = graph.reader_nodes(each)
                is_private &= all(isinstance(reader.op, ViewOp) for reader in readers)
                floats += [t for reader in readers for t in reader.results if is_private]
            if is_private and lasting.isdisjoint(floats) and graph.observed.intersection(floats):
                yield _End(floats, [node])


def _is_real(tensor: Tensor) -> bool:
    return tensor.type.dtype.is_float and not tensor.type.quantisation


def _quantises(node: Node) -> bool:
    return isinstance(node.op, QuantiseLinear | Requantise) and _is_real(node.operands[0])


def _stored_type(conversion: Node) -> TensorType | None:
    """Without its shape. None unless it has 8 or 16 bits and one scale."""
    stored = (conversion.results if _quantises(conversion) else conversion.operands)[0].type
    kind = stored if isinstance(conversion.op, Requantise) else linear_type(conversion, stored)
    if not kind or not kind.quantisation or kind.quantisation.axis is not None:
        return None
    return None if kind.dtype is DType.INT32 else kind.with_shape(())

"""The forward pass over one ONNX graph, sub-graph or function body."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import onnx

from ir.dims import Dim
from ir.errors import GraphError, InputError, UnsupportedError
from ir.graph import Tensor
from ir.limits import MAX_NESTING, check_limit
from ir.types import TensorType
from planner.frontends.onnx.builder import Builder, Value
from planner.frontends.onnx.context import Body, Context
from planner.frontends.onnx.functions import schema_body
from planner.frontends.onnx.inputs import declared_type
from planner.frontends.onnx.library import Definitions, Opsets, opsets_of
from planner.frontends.onnx.structure import execution_order, initializers, label, text
from planner.frontends.onnx.tensors import TensorReader


@dataclass(frozen=True)
class ModelData:
    """What all the scopes of one model share."""

    library: Definitions
    tensors: TensorReader
    dims: Mapping[str, Dim]
    operator_types: dict[str, str] = field(default_factory=dict)


@dataclass
class Scope:
    """What ONNX's names stand for. A sub-graph also sees the names of the scopes around it."""

    source: ModelData
    builder: Builder
    opsets: Opsets
    parent: Scope | None = None
    arguments: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)
    """In a function: the attributes that it was called with."""
    prefix: str = ""
    """In a function: what sets its names apart from those of its other calls."""
    depth: int = 0
    checks_dtypes: bool = True
    """ONNX's own function bodies use operators on more dtypes than their schemas list."""
    values: dict[str, Value | None] = field(default_factory=dict)
    declared: dict[str, onnx.ValueInfoProto] = field(default_factory=dict)

    @property
    def tensors(self) -> TensorReader:
        return self.source.tensors

    @property
    def dims(self) -> Mapping[str, Dim]:
        return self.source.dims

    def convert_graph(self, graph: onnx.GraphProto, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        self.declared = {each.name: each for each in (*graph.value_info, *graph.output)}
        for name, proto in initializers(graph).items():
            if name not in inputs:
                claimed = self.builder.claim(self.prefix + name)
                self.values[name] = self.tensors.read(proto, claimed)
        self.values.update(inputs)
        self._convert_nodes(graph.node)
        outputs = []
        for each in graph.output:
            value = self._lookup(each.name)
            if not isinstance(value, Tensor):
                raise UnsupportedError(f"output {each.name} is not a tensor. Export it as one.")
            outputs.append(value)
        return outputs

    def close(self, graph: onnx.GraphProto, types: Sequence[TensorType]) -> Body:
        builder = self.builder.nested()
        inputs = [
            Tensor(builder.claim(self.prefix + text(each.name)), given)
            for each, given in zip(graph.input, types, strict=False)
        ]
        outputs = self._inner(builder).convert_graph(graph, _bind(graph, inputs, len(types)))
        captures = builder.captures
        closed = builder.build(text(graph.name) or "body", (*inputs, *captures.values()), outputs)
        return Body(closed, tuple(captures))

    def inline(self, graph: onnx.GraphProto, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self._inner(self.builder).convert_graph(graph, _bind(graph, inputs, len(inputs)))

    def call(self, node: Context) -> list[Value | None]:
        """Inline the function that defines a node's operator."""
        definition, given = self.source.library.definition(node.proto, self.opsets), node.attributes
        function = definition.function or schema_body(
            definition.schema, node.opset, node.proto, given.values(), node.values
        )
        if len(node.values) > len(function.input):
            raise GraphError(f"its function takes {len(function.input)} input(s). Check the call.")
        inner = Scope(
            self.source,
            self.builder,
            {**self.opsets, **opsets_of(function.opset_import)},
            arguments=definition.defaults | given,
            prefix=f"{node.name or node.stem}/",
            depth=self.depth + 1,
            checks_dtypes=definition.function is not None,
            values=dict.fromkeys(function.input)
            | dict(zip(function.input, node.values, strict=False)),
        )
        inner._convert_nodes(function.node)
        return [inner.values.get(name) for name in function.output]

    def declared_type(self, name: str) -> TensorType | None:
        value = self.declared.get(name)
        return None if value is None else declared_type(value, self.dims)

    def _inner(self, builder: Builder) -> Scope:
        return replace(self, builder=builder, parent=self, depth=self.depth + 1, values={})

    def _lookup(self, name: str) -> Value | None:
        if name in self.values:
            return self.values[name]
        if self.parent is None:
            raise GraphError(f"nothing defines the tensor {text(name)}. Export the model again.")
        value = self.parent._lookup(name)
        if value is None or self.parent.builder is self.builder:
            return value
        capture = self.builder.capture
        return capture(value) if isinstance(value, Tensor) else tuple(map(capture, value))

    def _convert_nodes(self, protos: Sequence[onnx.NodeProto]) -> None:
        check_limit("the nesting of sub-graphs and functions", self.depth, MAX_NESTING)
        nodes = list(protos)
        for index in execution_order(nodes):
            try:
                self._convert(nodes[index], index)
            except InputError as error:
                raise type(error)(f"node {label(nodes[index])}: {error}") from None
            except (ValueError, IndexError, ArithmeticError) as error:
                # Converters leave it to zip, indexing and numpy to notice lists of wrong length.
                raise GraphError(
                    f"node {label(nodes[index])}: its attributes don't suit its inputs ({error}). "
                    "Check the model with onnx.checker."
                ) from error

    def _convert(self, proto: onnx.NodeProto, index: int) -> None:
        definition = self.source.library.definition(proto, self.opsets)
        if not definition.is_supported:
            raise UnsupportedError("the operator is not supported. Export the model without it.")
        operands = [self._lookup(name) if name else None for name in proto.input]
        definition.check(proto, operands)
        if self.checks_dtypes:
            definition.check_dtypes(operands)
        node = Context(proto, definition.defaults, operands, self)
        start = self.builder.begin(node.stem)
        made = definition.converter(node, self.builder) if definition.converter else self.call(node)
        results = [made] if isinstance(made, Tensor) else made
        wanted: dict[str, Value] = {}
        for position, name in enumerate(node.outputs):
            if not name:
                continue
            if name in self.values:
                raise GraphError(f"tensor {name} is defined twice. Give each its own name.")
            if position >= len(results) or (result := results[position]) is None:
                raise UnsupportedError(f"its output {name} is not supported. Export without it.")
            wanted[name] = result
        self.values.update(self.builder.finish(start, wanted, self.prefix, node.name, index))
        # The parts of one of ONNX's own functions count as that function.
        for tensor in self.builder.made_since(start) if self.checks_dtypes else ():
            self.source.operator_types.setdefault(tensor.name, node.op_type)


def _bind(graph: onnx.GraphProto, inputs: Sequence[Tensor], given: int) -> dict[str, Tensor]:
    if len(graph.input) != given:
        raise GraphError(
            f"its sub-graph {text(graph.name)} has {len(graph.input)} input(s), but is given "
            f"{given}. Export the model again."
        )
    return {each.name: tensor for each, tensor in zip(graph.input, inputs, strict=True)}

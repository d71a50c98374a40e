"""One ONNX node as its converter sees it. The importer adds the node's name to any error."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import onnx
from onnx import AttributeProto, helper

from ir.dims import Dim, Expr, fixed
from ir.dtypes import Array, DType, unpack
from ir.errors import GraphError, UnsupportedError
from ir.graph import Graph, Tensor
from ir.types import TensorType
from planner.frontends.onnx.builder import Builder, Value
from planner.frontends.onnx.structure import text
from planner.frontends.onnx.tensors import TensorReader, dtype_of

Choice = TypeVar("Choice", bound=str)

_MAX_LISTED = 1 << 20


class Body(NamedTuple):
    graph: Graph
    """Closed. Its inputs are the sub-graph's own, and then one for each capture."""
    captures: tuple[Tensor, ...]
    """The tensors of the enclosing graph that it reads. Constants need no capture."""


class Surroundings(Protocol):
    """What a node needs from the graph or the function that it is in."""

    builder: Builder
    opsets: Mapping[str, int]
    arguments: Mapping[str, AttributeProto]
    prefix: str

    @property
    def tensors(self) -> TensorReader: ...
    @property
    def dims(self) -> Mapping[str, Dim]: ...
    def declared_type(self, name: str) -> TensorType | None: ...
    def close(self, graph: onnx.GraphProto, types: Sequence[TensorType]) -> Body: ...
    def inline(self, graph: onnx.GraphProto, inputs: Sequence[Tensor]) -> list[Tensor]: ...
    def call(self, node: Context) -> list[Value | None]: ...


class Context:
    """An attribute that is absent takes the given default, else its schema's, else is an error."""

    def __init__(
        self,
        proto: onnx.NodeProto,
        defaults: Mapping[str, AttributeProto],
        values: Sequence[Value | None],
        scope: Surroundings,
    ) -> None:
        self.proto = proto
        self._defaults = defaults
        self.values = values
        self.outputs = [text(name) for name in proto.output]
        self.name = scope.prefix + text(proto.name) if proto.name else ""
        self.stem = scope.prefix + next(filter(None, self.outputs), proto.op_type)
        """What the names of the tensors made for this node start with."""
        self.attributes = _resolve_attributes(proto, scope)
        self._scope = scope

    @property
    def op_type(self) -> str:
        return str(self.proto.op_type)

    @property
    def opset(self) -> int:
        opsets = self._scope.opsets
        return opsets.get(self.proto.domain, opsets.get("", 0))

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def declared_type(self, output: int) -> TensorType | None:
        """The type that the file states for an output, if it states all of it."""
        return self._scope.declared_type(self.outputs[output])

    def given_dim(self, name: str) -> Dim | None:
        """What the user gave for a named dimension."""
        return self._scope.dims.get(name)

    # Operands

    def has(self, index: int) -> bool:
        return index < len(self.values) and self.values[index] is not None

    def operand(self, index: int) -> Tensor:
        value = self.values[index] if index < len(self.values) else None
        if not isinstance(value, Tensor):
            raise GraphError(f"its input {index} must be a tensor. Export the model again.")
        return value

    def optional(self, index: int) -> Tensor | None:
        return self.operand(index) if self.has(index) else None

    def operands(self, start: int = 0) -> list[Tensor]:
        return [self.operand(index) for index in range(start, len(self.values))]

    def sequence(self, index: int) -> tuple[Tensor, ...]:
        value = self.values[index]
        if not isinstance(value, tuple):
            raise GraphError(f"its input {index} must be a sequence. Export the model again.")
        return value

    def is_known(self, index: int) -> bool:
        """Whether an operand is a constant, or follows from bounded dimensions."""
        return self._scope.builder.known(self.operand(index)) is not None

    def dims(self, index: int) -> tuple[Dim, ...]:
        """The elements of an integer operand that decides a shape."""
        values = self._listed(index)
        if not all(isinstance(each, int | Expr) for each in values):
            raise GraphError(f"its input {self.operand(index).name} must hold integers. Cast it.")
        return tuple(values)

    def ints(self, index: int) -> tuple[int, ...]:
        return tuple(map(fixed, self.dims(index)))

    def floats(self, index: int) -> tuple[float, ...]:
        return tuple(float(fixed(each)) for each in self._listed(index))

    def scalar(self, index: int) -> Any:
        """The only element of a known operand: a Python number or string, or a dimension."""
        values = self._listed(index)
        if len(values) != 1:
            raise GraphError(f"its input {self.operand(index).name} must hold exactly one value")
        return values[0]

    def array(self, index: int) -> Array:
        """The values of a known operand."""
        tensor = self.operand(index)
        value = self._scope.builder.known(self._scope.builder.folded(tensor))
        if value is None:
            flags = self.fixing(tensor)
            remedy = f"Give {flags}." if flags else "Export the model with it as a constant."
            raise UnsupportedError(
                f"its input {tensor.name} is known only at run time, but decides a shape or a "
                f"setting that a plan must know. {remedy}"
            )
        return unpack(value, tensor.type.dtype, tensor.type.static_shape)

    def fixing(self, tensor: Tensor) -> str:
        """The options that would make a tensor a constant, if there are any."""
        inputs = self._scope.builder.settings_behind(tensor)
        flags = " ".join(f"--fix {shlex.quote(f'{each.name}=VALUE')}" for each in inputs)
        return flags and f"{flags} (in Python, fix=)"

    def _listed(self, index: int) -> list[Any]:
        value = self.array(index)
        if value.size > _MAX_LISTED:
            raise GraphError(f"its input {self.operand(index).name} is too long to be a setting")
        return list(value.reshape(-1).tolist())

    # Attributes

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self._attribute(name, AttributeProto.INT, default))

    def flag(self, name: str, default: bool | None = None) -> bool:
        return bool(self._attribute(name, AttributeProto.INT, default))

    def number(self, name: str, default: float | None = None) -> float:
        return float(self._attribute(name, AttributeProto.FLOAT, default))

    def string(self, name: str, default: str | None = None) -> str:
        return text(self._attribute(name, AttributeProto.STRING, default))

    def integers(self, name: str, default: Sequence[int] | None = None) -> tuple[int, ...]:
        return tuple(self._attribute(name, AttributeProto.INTS, default))

    def numbers(self, name: str, default: Sequence[float] | None = None) -> tuple[float, ...]:
        return tuple(self._attribute(name, AttributeProto.FLOATS, default))

    def strings(self, name: str, default: Sequence[str] | None = None) -> tuple[str, ...]:
        return tuple(map(text, self._attribute(name, AttributeProto.STRINGS, default)))

    def choice(self, name: str, choices: Sequence[Choice], default: str | None = None) -> Choice:
        given = self.string(name, default)
        for each in choices:
            if each == given:
                return each
        raise UnsupportedError(f"its {name} is {given!r}. Use one of: {', '.join(choices)}.")

    def dtype(self, name: str, default: DType | None = None) -> DType:
        code = self.integer(name, None if default is None else 0)
        return dtype_of(code) if code or default is None else default

    def tensor(self, name: str) -> Tensor:
        is_sparse = name in self.attributes and self.attributes[name].HasField("sparse_tensor")
        kind = AttributeProto.SPARSE_TENSOR if is_sparse else AttributeProto.TENSOR
        fresh = self._scope.builder.fresh(name)
        return self._scope.tensors.read(self._attribute(name, kind, None), fresh)

    def axis(self, rank: int, default: int | None = None, name: str = "axis") -> int:
        return normalise_axis(self.integer(name, default), rank)

    def listed(self, name: str, index: int) -> tuple[int, ...] | None:
        """Integers that older opsets give as an attribute, and newer ones as an operand."""
        if name in self.attributes:
            return self.integers(name)
        return self.ints(index) if self.has(index) else None

    def _attribute(self, name: str, kind: int, default: object) -> Any:
        attribute = self.attributes.get(name)
        if attribute is None:
            if default is not None:
                return default
            if name not in self._defaults:
                raise GraphError(f"it lacks the attribute {name}. Export the model again.")
            attribute = self._defaults[name]
        if attribute.type != kind:
            expected = AttributeProto.AttributeType.Name(kind)
            raise GraphError(f"its attribute {name} must be {expected}. Export the model again.")
        return helper.get_attribute_value(attribute)

    # Sub-graphs and functions

    def graph(self, name: str) -> onnx.GraphProto:
        graph: onnx.GraphProto = self._attribute(name, AttributeProto.GRAPH, None)
        return graph

    def subgraph(self, name: str, types: Sequence[TensorType] = ()) -> Body:
        """A graph attribute as a closed graph, given its inputs' types. It can be asked again."""
        return self._scope.close(self.graph(name), types)

    def inline(self, name: str, inputs: Sequence[Tensor] = ()) -> list[Tensor]:
        """Add a graph attribute's nodes to the current graph, and return its outputs."""
        return self._scope.inline(self.graph(name), inputs)

    def expand(self) -> list[Value | None]:
        """Inline the function that ONNX defines the operator by, and return its results."""
        return self._scope.call(self)


def normalise_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise GraphError(f"axis {axis} is outside a tensor of rank {rank}. Check the model.")
    return axis % rank


def normalise_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    found = tuple(normalise_axis(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise GraphError(f"the axes {list(axes)} name one twice. Check the model.")
    return found


def _resolve_attributes(proto: onnx.NodeProto, scope: Surroundings) -> dict[str, AttributeProto]:
    """In a function, an attribute may refer to one of the call's."""
    attributes = {}
    for each in proto.attribute:
        if not each.ref_attr_name:
            attributes[each.name] = each
        elif each.ref_attr_name in scope.arguments:
            attributes[each.name] = renamed = AttributeProto()
            renamed.CopyFrom(scope.arguments[each.ref_attr_name])
            renamed.name = each.name
    return attributes

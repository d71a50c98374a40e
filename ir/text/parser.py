"""Reading a graph from text."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ir.dims import Dim, symbol
from ir.dtypes import Array, pack
from ir.errors import GraphError, InputError
from ir.fields import CLASS, from_data
from ir.graph import Graph, Node, Provenance, State, Tensor, Tile
from ir.limits import MAX_FOLDED_BYTES, MAX_TEXT_BYTES, check_limit
from ir.op import Op
from ir.ops import op_classes
from ir.text.tokens import FORMAT_VERSION
from ir.text.values import ValueParser
from ir.types import TensorType
from ir.validate import infer, validate

Fetch = Callable[[int, TensorType], Array]
"""Gives the data of a constant that is stored outside the text."""

_START = re.compile(r"\ufeff?(?:\s|#[^\r\n]*)*+(?:format|dim|graph)\s")


def looks_like_graph(start: str) -> bool:
    return _START.match(start) is not None


def parse_graph(
    text: str, dims: Mapping[str, Dim] | None = None, fetch: Fetch | None = None
) -> Graph:
    """The validated graph. `dims` take the place of the bounds that the text declares."""
    if not isinstance(text, str):
        raise InputError(f"a {type(text).__name__} is not a graph's text. Give a string.")
    check_limit("the text's length", len(text), MAX_TEXT_BYTES)
    op_classes()
    parser = _Parser(text.removeprefix("\ufeff"), fetch)
    try:
        graph = parser.file(dims or {})
    except InputError as error:
        position = parser.culprit if parser.culprit is not None else parser.cursor.position
        message = f"line {parser.cursor.line(position)}: {str(error).rstrip('.')}."
        raise type(error)(message) from None
    for name in sorted(set(dims or {}) - set(parser.dims)):
        known = ", ".join(parser.dims) or "none"
        raise InputError(f"the graph has no dimension {name}. Its dimensions are: {known}.")
    validate(graph)
    return graph


@dataclass(frozen=True)
class _Declaration:
    name: str
    origin: int | None
    type: TensorType | None
    provenance: Provenance | None


@dataclass(frozen=True)
class _Notes:
    name: str = ""
    origin: int | None = None
    tile: Tile | None = None


@dataclass
class _Scope:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    states: dict[Tensor, State] = field(default_factory=dict)
    kept: list[Tensor] = field(default_factory=list)
    types: dict[TensorType, TensorType] = field(default_factory=dict)
    """A model repeats its layers, so tensors share few types."""

    def define(
        self, declared: _Declaration, inferred: TensorType | None = None, value: Array | None = None
    ) -> Tensor:
        kind = declared.type or inferred
        if kind is None:
            raise GraphError(f"{declared.name} needs a type, as in `{declared.name}: float32[4]`")
        if declared.name in self.tensors:
            raise GraphError(f"{declared.name} is defined twice. Give each value its own name")
        kind = self.types.setdefault(kind, kind)
        tensor = Tensor(declared.name, kind, value, declared.origin, declared.provenance)
        self.tensors[declared.name] = tensor
        return tensor

    def find(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise GraphError(
                f"{name} is not defined above. Check the name, the order, and for a cycle"
            )
        return self.tensors[name]


class _Parser(ValueParser):
    def __init__(self, text: str, fetch: Fetch | None) -> None:
        super().__init__(text, {})
        self.fetch = fetch
        self.culprit: int | None = None
        """The token that an error belongs to, if not the next one."""

    def file(self, given: Mapping[str, Dim]) -> Graph:
        cursor = self.cursor
        if cursor.accept("format") and (version := cursor.integer()) != FORMAT_VERSION:
            raise InputError(f"format {version} is unknown to this release. Upgrade arena-planner")
        while cursor.accept("dim"):
            name = cursor.name()
            if cursor.accept("="):
                low = cursor.integer()
                self.dims[name] = symbol(
                    name, low, cursor.integer() if cursor.accept("..") else low
                )
            elif name not in given:
                self.culprit = cursor.position - 1
                raise InputError(f"dimension {name} has no value. Give it with --dim {name}=N")
            if name in given:
                self.dims[name] = given[name]
        graph = self.graph()
        if cursor.peek():
            raise cursor.unexpected("the end of the text")
        return graph

    def graph(self) -> Graph:
        cursor, scope = self.cursor, _Scope()
        cursor.expect("graph")
        name = cursor.name()
        cursor.expect("(")
        inputs = self.items(lambda: scope.define(self._declaration()), ")")
        cursor.expect("{")
        while not cursor.accept("return"):
            self._statement(scope)
        outputs = [] if cursor.peek() == "}" else self._tensors(scope)
        cursor.expect("}")
        states = tuple(scope.states.values())
        return Graph(
            tuple(inputs), tuple(scope.nodes), tuple(outputs), states, tuple(scope.kept), name
        )

    def _statement(self, scope: _Scope) -> None:
        cursor = self.cursor
        if cursor.accept("constant"):
            self._constant(scope)
        elif cursor.accept("state"):
            declared = self._declaration()
            cursor.expect("=")
            initial = self._tensor(scope)
            current = scope.define(declared, initial.type)
            scope.states[current] = State(current, current, initial)
        elif cursor.accept("update"):
            current = self._tensor(scope)
            if current not in scope.states:
                raise GraphError(f"{current.name} is not a state. Declare it with `state`")
            cursor.expect("=")
            scope.states[current] = replace(scope.states[current], next=self._tensor(scope))
        elif cursor.accept("keep"):
            scope.kept += self._tensors(scope)
        elif cursor.peek() == "}":
            raise cursor.unexpected("'return' and the outputs")
        else:
            self._node(scope)

    def _node(self, scope: _Scope) -> None:
        cursor, start = self.cursor, self.cursor.position
        declared = []
        if not cursor.accept("do"):
            declared = self._list(self._declaration)
            cursor.expect("=")
        kind = cursor.name()
        cursor.expect("(")
        arguments = self.items(
            lambda: self.field() if cursor.peek(1) == "=" else self._tensor(scope), ")"
        )
        noted = dict(self._list(self.field)) if cursor.accept("with") else None
        self.culprit = start
        notes = from_data(noted, _Notes) if noted else _Notes()
        op = from_data({**dict(a for a in arguments if isinstance(a, tuple)), CLASS: kind}, Op)
        operands = tuple(each for each in arguments if isinstance(each, Tensor))
        types = infer(op, tuple(operand.type for operand in operands), op.kind)
        if len(types) != len(declared):
            raise GraphError(f"{op.kind} has {len(types)} result(s), not {len(declared)}")
        results = tuple(map(scope.define, declared, types))
        scope.nodes.append(Node(op, operands, results, notes.name, notes.origin, notes.tile))
        self.culprit = None

    def _constant(self, scope: _Scope) -> None:
        start, declared = self.cursor.position, self._declaration()
        if declared.type is None:
            raise self.cursor.unexpected("':' and the constant's type")
        self.cursor.expect("=")
        if self.fetch is not None and self.cursor.accept("stored"):
            value = self.fetch(self.cursor.integer(), declared.type)
        else:
            data = self.value()
            self.culprit = start
            value = _constant_value(data, declared.type)
        value.flags.writeable = False
        scope.define(declared, value=value)
        self.culprit = None

    def _declaration(self) -> _Declaration:
        name = self.cursor.name()
        origin = self.cursor.integer() if self.cursor.accept("@") else None
        kind = self.type() if self.cursor.accept(":") else None
        provenance = from_data(self.value(), Provenance) if self.cursor.accept("from") else None
        return _Declaration(name, origin, kind, provenance)

    def _tensor(self, scope: _Scope) -> Tensor:
        self.culprit = self.cursor.position
        tensor = scope.find(self.cursor.name())
        self.culprit = None
        return tensor

    def _tensors(self, scope: _Scope) -> list[Tensor]:
        return self._list(lambda: self._tensor(scope))

    def _list(self, item: Callable[[], Any]) -> list[Any]:
        items = [item()]
        while self.cursor.accept(","):
            items.append(item())
        return items


def _constant_value(data: Any, tensor: TensorType) -> Array:
    """Raw bytes, a flat list of the elements, or one element that fills the whole."""
    shape, dtype = tensor.static_shape, tensor.dtype
    if isinstance(data, bytes) and not dtype.is_object:
        if len(data) != tensor.nbytes:
            raise GraphError(f"{tensor} takes {tensor.nbytes} bytes, but {len(data)} are given")
        return np.frombuffer(data, dtype.storage).reshape(
            tensor.nbytes if dtype.is_packed else shape
        )
    items = data if isinstance(data, list) else [data]
    if len(items) not in (1, math.prod(shape)):
        raise GraphError(f"{tensor} takes one value or {math.prod(shape)}, not {len(items)}")
    kinds = (str, bytes) if dtype.is_object else (int,) if dtype.is_integer else (int, float)
    try:
        if not all(isinstance(item, kinds) for item in items):
            raise ValueError
        with np.errstate(over="raise"):
            values = np.array(items, dtype.numpy)
        if dtype.is_integer and values.tolist() != items:
            raise ValueError
    except (ValueError, TypeError, ArithmeticError):
        raise GraphError(f"a value is not a {dtype}. Give a flat list of values in range") from None
    if dtype.is_packed:
        check_limit("a packed constant's size", tensor.nbytes, MAX_FOLDED_BYTES // 8)
    is_fill = len(items) != math.prod(shape)
    return pack(np.broadcast_to(values[0, ...], shape) if is_fill else values.reshape(shape), dtype)

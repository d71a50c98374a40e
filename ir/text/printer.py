"""Writing a graph as text."""

import base64
import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ir.dims import Dim, Expr, Symbol
from ir.dtypes import Array, unpack
from ir.errors import InputError, UnsupportedError
from ir.fields import CLASS
from ir.graph import Graph, Node, Tensor
from ir.rewrite import symbols_in
from ir.text.records import to_data
from ir.text.tokens import FORMAT_VERSION, quote
from ir.types import TensorType

Store = Callable[[Array], int]
"""Keeps a constant's data outside the text, and gives the number by which to find it."""

_MAX_LISTED = 64


def format_graph(graph: Graph, store: Store | None = None) -> str:
    if not isinstance(graph, Graph):
        raise InputError(f"a {type(graph).__name__} is not a graph. Give what build() returns.")
    dims = [f"dim {quote(each.name)} = {each.low}..{each.high}" for each in symbols_in(graph)]
    return "\n".join([f"format {FORMAT_VERSION}", *dims, _Printer(store).graph(graph), ""])


def format_dim(dim: Dim) -> str:
    if not isinstance(dim, Expr):
        return str(dim)
    text = ""
    for factors, coefficient in dim.terms:
        words = [
            f"${quote(factor.name)}"
            if isinstance(factor, Symbol)
            else f"{factor.function}({format_dim(factor.left)}, {format_dim(factor.right)})"
            for factor in factors
        ]
        scale = [] if factors and abs(coefficient) == 1 else [str(abs(coefficient))]
        text += ("-" if coefficient < 0 else "+") + "*".join([*scale, *words])
    return text.removeprefix("+")


class _Printer:
    def __init__(self, store: Store | None) -> None:
        self.store = store

    def graph(self, graph: Graph) -> str:
        lines = [
            f"constant {self.declaration(tensor)} = {self.data(tensor.type, tensor.value)}"
            for tensor in graph.tensors.values()
            if tensor.value is not None
        ]
        lines += [
            f"state {self.declaration(state.current)} = {quote(state.initial.name)}"
            for state in graph.states
        ]
        lines += map(self.node, graph.nodes)
        lines += [f"update {_names([s.current])} = {_names([s.next])}" for s in graph.states]
        lines += [f"keep {_names(graph.kept)}"] if graph.kept else []
        lines.append(f"return {_names(graph.outputs)}".rstrip())
        inputs = ", ".join(map(self.declaration, graph.inputs))
        body = "\n".join(lines).replace("\n", "\n  ")
        return f"graph {quote(graph.name)}({inputs}) {{\n  {body}\n}}"

    def declaration(self, tensor: Tensor) -> str:
        origin = "" if tensor.origin is None else f"@{tensor.origin}"
        source = f" from {self.value(to_data(tensor.provenance))}" if tensor.provenance else ""
        return f"{quote(tensor.name)}{origin}: {self.type(tensor.type)}{source}"

    def type(self, tensor: TensorType) -> str:
        text = f"{tensor.dtype}[{','.join(map(format_dim, tensor.shape))}]"
        if tensor.quantisation is None:
            return text
        return f"{text}{{{self.fields(to_data(tensor.quantisation))}}}"

    def node(self, node: Node) -> str:
        op = to_data(node.op)
        arguments = ", ".join(filter(None, [_names(node.operands), self.fields(op)]))
        results = f"{', '.join(map(self.declaration, node.results))} =" if node.results else "do"
        notes = {"name": node.name or None, "origin": node.origin, "tile": to_data(node.tile)}
        given = self.fields({key: value for key, value in notes.items() if value is not None})
        return f"{results} {op[CLASS]}({arguments})" + (f" with {given}" if given else "")

    def fields(self, data: dict[str, Any]) -> str:
        return ", ".join(f"{key}={self.value(item)}" for key, item in data.items() if key != CLASS)

    def value(self, data: Any) -> str:
        match data:
            case None | bool():
                return str(data).lower()
            case int() | float():
                return repr(data)
            case str():
                return json.dumps(data)
            case bytes():
                return f'base64 "{base64.b64encode(data).decode()}"'
            case list():
                return f"[{', '.join(map(self.value, data))}]"
            case dict():
                return f"{data[CLASS]}({self.fields(data)})"
            case Expr():
                return format_dim(data)
            case TensorType():
                return self.type(data)
        return self.graph(data)

    def data(self, tensor: TensorType, stored: Array) -> str:
        if tensor.dtype.is_object:
            if not all(isinstance(item, str | bytes) for item in stored.flat):
                raise UnsupportedError("a constant holds Python objects, which can't be saved")
            return self.value([i if isinstance(i, bytes) else str(i) for i in stored.flat])
        if self.store is not None:
            return f"stored {self.store(stored)}"
        values = unpack(stored, tensor.dtype, tensor.static_shape)
        if values.size and not any(values.strides):
            values = values[(0,) * values.ndim + (None,)]
        if values.size > _MAX_LISTED or values.dtype.kind == "c":
            return self.value(stored.tobytes())
        if values.dtype == np.float32:
            return f"[{', '.join(map(str, values.flat))}]"
        return self.value(values.reshape(-1).tolist())


def _names(tensors: Iterable[Tensor]) -> str:
    return ", ".join(quote(tensor.name) for tensor in tensors)

"""Making a changed copy of a graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from ir.dims import Expr, Symbol, Values, substitute, symbols
from ir.graph import Graph, Node, State, Tensor
from ir.types import Quantisation, TensorType


class Names:
    """Hands out tensor names that are not yet taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._suffixes: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name


def replace_tensors(graph: Graph, replacements: Mapping[Tensor, Tensor]) -> Graph:
    """Swap tensors wherever they are mentioned, as results too."""
    if not replacements:
        return graph

    def swap(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(replacements.get(tensor, tensor) for tensor in tensors)

    return Graph(
        swap(graph.inputs),
        tuple(replace(n, operands=swap(n.operands), results=swap(n.results)) for n in graph.nodes),
        swap(graph.outputs),
        tuple(State(*swap((state.current, state.next, state.initial))) for state in graph.states),
        swap(graph.kept),
        graph.name,
    )


def without_unread(
    nodes: Sequence[Node], needed: Iterable[Tensor], may_drop: Callable[[Node], object]
) -> tuple[Node, ...]:
    """Drop each node that may be dropped, unless a needed tensor or a kept node depends on it."""
    read, kept = set(needed), []
    for node in reversed(nodes):
        if not read.isdisjoint(node.results) or not may_drop(node):
            read.update(node.operands)
            kept.append(node)
    return tuple(reversed(kept))


def bottom_up(graph: Graph, change: Callable[[Graph], Graph]) -> Graph:
    """Apply `change` to every sub-graph, innermost first, and then to the graph itself."""
    if any(node.bodies for node in graph.nodes):
        nodes = (node.map_bodies(lambda body: bottom_up(body, change)) for node in graph.nodes)
        graph = replace(graph, nodes=tuple(nodes))
    return change(graph)


def symbols_in(value: object) -> list[Symbol]:
    """The bounded dimensions that a graph, a node or an operator mentions, by name."""
    found = {each for dim in _expressions(value) for each in symbols(dim)}
    return sorted(found, key=lambda each: (each.name, each.low, each.high))


def specialise(graph: Graph, values: Values) -> Graph:
    """The graph with bounded dimensions replaced. Names and steps stay as they are."""
    graph = replace(graph, nodes=tuple(_with_op_specialised(node, values) for node in graph.nodes))
    varying = (tensor for tensor in graph.tensors.values() if not tensor.type.is_static)
    return replace_tensors(
        graph, {tensor: _specialise_tensor(tensor, values) for tensor in varying}
    )


def specialise_node(node: Node, values: Values) -> Node:
    swapped = {t: _specialise_tensor(t, values) for t in (*node.operands, *node.results)}
    return replace(
        _with_op_specialised(node, values),
        operands=tuple(swapped[tensor] for tensor in node.operands),
        results=tuple(swapped[tensor] for tensor in node.results),
    )


def _specialise_tensor(tensor: Tensor, values: Values) -> Tensor:
    if tensor.type.is_static:
        return tensor
    provenance = _specialise_field(tensor.provenance, values)
    return replace(tensor, type=tensor.type.substitute(values), provenance=provenance)


def _with_op_specialised(node: Node, values: Values) -> Node:
    return replace(node, op=_specialise_field(node.op, values))


def _specialise_field(value: Any, values: Values) -> Any:
    if isinstance(value, Expr):
        return substitute(value, values)
    if isinstance(value, Graph):
        return specialise(value, values)
    if isinstance(value, TensorType):
        return value.substitute(values)
    if isinstance(value, tuple):
        return tuple(_specialise_field(item, values) for item in value)
    if is_dataclass(value) and not isinstance(value, type | Quantisation):
        names = [each.name for each in fields(value) if each.init]
        return replace(value, **{n: _specialise_field(getattr(value, n), values) for n in names})
    return value


def _expressions(value: object) -> Iterator[Expr]:
    pending = [value]
    while pending:
        value = pending.pop()
        if value is None or isinstance(value, (int, float, str)):
            continue
        if isinstance(value, Expr):
            yield value
        elif isinstance(value, tuple):
            pending += value
        elif isinstance(value, (Tensor, TensorType)):
            kind = value.type if isinstance(value, Tensor) else value
            pending += () if kind.is_static else kind.shape
        elif isinstance(value, Node):
            pending += (value.op, *value.operands, *value.results)
        elif isinstance(value, Graph):
            pending += (*value.tensors.values(), *(node.op for node in value.nodes))
        else:
            pending += [getattr(value, name) for name in getattr(value, "__dataclass_fields__", ())]

"""Rebuilding a graph in which tensors get twins: the same values in another type or order."""

from collections.abc import Iterator
from dataclasses import replace

from ir.graph import Graph, Node, Provenance, Tensor
from ir.rewrite import Names, replace_tensors, without_unread
from ir.types import TensorType
from passes.rewrite.dead_code import is_pure


class Rebuilder:
    """A pass gives a way to compute each tensor and each twin. Only what is read is kept."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.names = Names(graph.tensors)
        self._nodes: list[Node] = []
        self._deferred: set[Node] = set()
        self._made: set[Tensor] = set()

    def tensor(
        self, like: Tensor, role: str, kind: TensorType, provenance: Provenance | None = None
    ) -> Tensor:
        """A twin. By default it has the axes of the tensor that it is like."""
        name = self.names.fresh(f"{like.name}.{role}")
        twin = Tensor(name, kind, provenance=provenance or like.itself)
        self._made.add(twin)
        return twin

    def add(self, node: Node) -> None:
        """The node runs at this point."""
        self._nodes.append(node)

    def defer(self, node: Node) -> None:
        """The node runs just before its first reader, as a conversion should."""
        self._nodes.append(node)
        self._deferred.add(node)

    def finish(self) -> Graph:
        """A twin that has replaced its tensor, and has its axes, gets its name too."""
        graph = replace(self.graph, nodes=tuple(self._in_order(self._needed_nodes())))
        taken, renamed = set(graph.tensors), {}
        for twin in graph.tensors.values():
            name = twin.itself.tensor
            if twin in self._made and twin.itself == Provenance(name) and name not in taken:
                taken.add(name)
                renamed[twin] = replace(twin, name=name)
        return replace_tensors(graph, renamed)

    def _needed_nodes(self) -> tuple[Node, ...]:
        """What nothing read before is left for the pass that removes dead code."""
        unread = (t for node in self.graph.nodes if not self._is_read(node) for t in node.results)
        return without_unread(self._nodes, (*self.graph.observed, *unread), is_pure)

    def _is_read(self, node: Node) -> bool:
        return any(self.graph.readers[t] or t in self.graph.observed for t in node.results)

    def _in_order(self, nodes: tuple[Node, ...]) -> Iterator[Node]:
        waiting = {t: node for node in nodes if node in self._deferred for t in node.results}

        def with_conversions(node: Node) -> Iterator[Node]:
            for operand in node.operands:
                if operand in waiting:
                    yield from with_conversions(waiting.pop(operand))
            yield node

        for node in nodes:
            if node not in self._deferred:
                yield from with_conversions(node)
        graph = self.graph
        for tensor in (*graph.outputs, *graph.kept, *(s.next for s in graph.states), *waiting):
            if tensor in waiting:
                yield from with_conversions(waiting.pop(tensor))

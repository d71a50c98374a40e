"""A graph that is being fused: what rules may ask of it, and what makes a fusion legal."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from ir.build.builder import constant_tensor
from ir.dtypes import Array
from ir.errors import GraphError
from ir.graph import Graph, Node, Tensor
from ir.op import Op
from ir.rewrite import Names


@dataclass(frozen=True)
class Fusion:
    """`node` replaces the `group`, and runs at the step of `anchor`, which is one of them."""

    group: frozenset[Node]
    anchor: Node
    node: Node

    @staticmethod
    def of(
        last: Node,
        others: Iterable[Node],
        op: Op,
        operands: Iterable[Tensor],
        anchor: Node | None = None,
    ) -> "Fusion":
        """The fused node has the results of `last`, and the anchor's name and origin."""
        anchor = anchor or last
        node = replace(anchor, op=op, operands=tuple(operands), results=last.results)
        return Fusion(frozenset((last, *others)), anchor, node)


Rule = tuple[type[Op] | tuple[type[Op], ...], Callable[[Node, "Rewriter"], Iterator[Fusion]]]
"""The operators that end a group, and what proposes fusions for such a node, the best first."""


class Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._names = Names(graph.tensors)
        self._producers: dict[Tensor, Node] = {}
        self._readers: dict[Tensor, set[Node]] = defaultdict(set)
        self._last_reads: dict[Tensor, int] = {}
        self._is_changed = False
        self.steps: dict[Node, int] = {}
        for step, node in enumerate(graph.nodes):
            self._add(node, step)

    def producer(self, tensor: Tensor, ops: type[Op] | tuple[type[Op], ...] = Op) -> Node | None:
        """The node that computes the tensor, if it is one of these operators."""
        node = self._producers.get(tensor)
        return node if node and isinstance(node.op, ops) else None

    def is_private(self, tensor: Tensor) -> bool:
        """Whether one node alone reads the tensor."""
        return len(self._readers[tensor]) == 1 and tensor not in self._graph.observed

    def outlives(self, tensor: Tensor, step: int) -> bool:
        return tensor in self._graph.observed or self._last_reads.get(tensor, -1) > step

    def constant(self, stem: str, value: Array) -> Tensor:
        return constant_tensor(self._names.fresh(stem), value)

    def permits(self, fusion: Fusion) -> bool:
        """Whether the graph would still be valid, and keep every tensor that is needed."""
        node, step = fusion.node, self.steps[fusion.anchor]
        lost = {result for each in fusion.group for result in each.results} - {*node.results}
        if any(t in self._graph.observed or not self._readers[t] <= fusion.group for t in lost):
            return False
        sources = filter(None, map(self.producer, node.operands))
        if lost.intersection(node.operands) or any(self.steps[each] >= step for each in sources):
            return False
        try:
            inferred = node.op.infer(node.operand_types)
        except GraphError:
            return False
        return [(t.dtype, t.shape) for t in inferred] == [
            (t.dtype, t.shape) for t in node.result_types
        ]

    def apply(self, fusion: Fusion) -> None:
        step = self.steps[fusion.anchor]
        for node in fusion.group:
            del self.steps[node]
            for operand in node.operands:
                self._readers[operand].discard(node)
        self._add(fusion.node, step)
        self._is_changed = True

    def finish(self) -> Graph:
        if not self._is_changed:
            return self._graph
        return replace(self._graph, nodes=tuple(sorted(self.steps, key=self.steps.__getitem__)))

    def _add(self, node: Node, step: int) -> None:
        self.steps[node] = step
        self._producers.update(dict.fromkeys(node.results, node))
        for operand in node.operands:
            self._readers[operand].add(node)
            last = self._last_reads.get(operand, step) if len(self._readers[operand]) > 1 else step
            self._last_reads[operand] = max(last, step)


def is_plain(*nodes: Node) -> bool:
    """Quantised nodes round their results, so merging their arithmetic would change bits."""
    return not any(t.type.quantisation for n in nodes for t in (*n.operands, *n.results))


def scalar(tensor: Tensor) -> float | None:
    """The value of a float constant that has one element."""
    value, dtype = tensor.value, tensor.type.dtype
    if value is None or value.size != 1 or not dtype.is_float or dtype.is_packed:
        return None
    return float(value.flat[0])


def either_way(node: Node) -> Iterator[tuple[Tensor, Tensor]]:
    """A commutative node's two operands, in both orders."""
    left, right = node.operands
    yield left, right
    yield right, left

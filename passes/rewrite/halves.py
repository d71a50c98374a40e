"""Computing 16-bit floats in float32, on a target that has no kernels for them.

A value is rounded only where the graph's boundary or a kernel needs it narrow, as in ONNX Runtime
on a CPU. Weights are widened by casts, which `keep_weights_narrow` takes into their readers.
"""

from dataclasses import replace

from ir.dtypes import DType
from ir.graph import Graph, Node, Tensor
from ir.ops.elementwise import Bitcast, Cast
from ir.ops.integer import DequantiseLinear
from ir.rewrite import Names
from passes.target import Target

_HALVES = (DType.FLOAT16, DType.BFLOAT16)


def widen_halves(graph: Graph, target: Target) -> Graph:
    if all(target.supports(node) for node in graph.nodes if _halves(node)):
        return graph
    widener = _Widener(graph, target)
    for node in graph.nodes:
        widener.add(node)
    for tensor in (*graph.outputs, *graph.kept, *(state.next for state in graph.states)):
        widener.narrow(tensor)
    return replace(graph, nodes=tuple(widener.nodes))


def _halves(node: Node) -> list[Tensor]:
    return [each for each in (*node.operands, *node.results) if each.type.dtype in _HALVES]


class _Widener:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.nodes: list[Node] = []
        self._target, self._names = target, Names(graph.tensors)
        self._twins: dict[Tensor, Tensor] = {}
        self._only_wide: dict[Tensor, Node] = {}
        """The tensors that nothing has rounded yet, with their producers."""

    def add(self, node: Node) -> None:
        wide = self._wide_node(node) if _halves(node) and not node.bodies else None
        if wide is None:
            for operand in node.operands:
                self.narrow(operand)
            self.nodes.append(node)
            return
        for old, new in zip(node.operands, wide.operands, strict=True):
            if old is not new and old not in self._twins:
                self.nodes.append(Node(Cast(DType.FLOAT32), (old,), (new,), node.name, node.origin))
                self._twins[old] = new
        for old, new in zip(node.results, wide.results, strict=True):
            if old is not new:
                self._twins[old], self._only_wide[old] = new, node
        self.nodes.append(wide)

    def narrow(self, tensor: Tensor) -> None:
        if producer := self._only_wide.pop(tensor, None):
            op, wide = Cast(tensor.type.dtype), self._twins[tensor]
            self.nodes.append(Node(op, (wide,), (tensor,), producer.name, producer.origin))

    def _wide_node(self, node: Node) -> Node | None:
        """None if it is to stay narrow: a table is not widened just to be moved or indexed."""
        read = [each for each in _halves(node) if each in node.operands and not each.is_constant]
        if self._target.supports(node) and not (read and all(t in self._only_wide for t in read)):
            return None
        op = node.op
        if isinstance(op, Cast | DequantiseLinear) and op.dtype in _HALVES:
            op = replace(op, dtype=DType.FLOAT32)
        elif isinstance(op, Bitcast):
            return None
        twins = {each: self._twins.get(each) or self._twin(each) for each in _halves(node)}
        operands, results = (
            tuple(twins.get(each, each) for each in side) for side in (node.operands, node.results)
        )
        return replace(node, op=op, operands=operands, results=results)

    def _twin(self, tensor: Tensor) -> Tensor:
        name = self._names.fresh(f"{tensor.name}.float32")
        return Tensor(name, tensor.type.with_dtype(DType.FLOAT32), provenance=tensor.itself)

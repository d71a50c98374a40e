"""Computing 16-bit floats in float32, on a target that has no kernels for them.

A value is rounded only where the graph's boundary or a kernel needs it narrow, as in ONNX Runtime
on a CPU. Weights are widened by casts, which `keep_weights_narrow` takes into their readers.
"""

from dataclasses import replace

from ir.dtypes import DType
from ir.graph import Graph, Node, Tensor
from ir.ops.elementwise import Bitcast, Cast
from ir.ops.integer import DequantiseLinear
from passes.rewrite.rebuild import Rebuilder
from passes.target import Target

_HALVES = (DType.FLOAT16, DType.BFLOAT16)


def widen_halves(graph: Graph, target: Target) -> Graph:
    if all(target.supports(node) for node in graph.nodes if _halves(node)):
        return graph
    rebuilt = Rebuilder(graph)
    twins: dict[Tensor, Tensor] = {}
    made_wide: set[Tensor] = set()
    for node in graph.nodes:
        if _stays_narrow(node, made_wide, target):
            rebuilt.add(node)
            continue
        for half in (each for each in _halves(node) if each not in twins):
            twins[half] = rebuilt.tensor(half, "float32", half.type.with_dtype(DType.FLOAT32))
            if half in node.operands:
                rebuilt.defer(_cast(half, twins[half], node))
        rebuilt.add(_widened(node, twins))
        for half in (each for each in node.results if each in twins):
            made_wide.add(half)
            rebuilt.defer(_cast(twins[half], half, node))
    return rebuilt.finish()


def _halves(node: Node) -> list[Tensor]:
    return [each for each in (*node.operands, *node.results) if each.type.dtype in _HALVES]


def _cast(x: Tensor, y: Tensor, beside: Node) -> Node:
    return Node(Cast(y.type.dtype), (x,), (y,), beside.name, beside.origin)


def _stays_narrow(node: Node, made_wide: set[Tensor], target: Target) -> bool:
    """A table or a cache is not widened just to be moved or indexed."""
    if not _halves(node) or node.bodies or isinstance(node.op, Bitcast):
        return True
    read = {each for each in _halves(node) if each in node.operands and not each.is_constant}
    return target.supports(node) and not (read and read <= made_wide)


def _widened(node: Node, twins: dict[Tensor, Tensor]) -> Node:
    op = node.op
    if isinstance(op, Cast | DequantiseLinear) and op.dtype in _HALVES:
        op = replace(op, dtype=DType.FLOAT32)
    operands, results = (
        tuple(twins.get(each, each) for each in side) for side in (node.operands, node.results)
    )
    return replace(node, op=op, operands=operands, results=results)

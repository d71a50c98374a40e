"""The operators of a quantised graph that run in floats, for want of an integer kernel."""

from dataclasses import replace

from ir.dtypes import DType
from ir.graph import Graph, Node, Tensor
from ir.op import JoinOp, ViewOp
from ir.ops.elementwise import And, Binary, Not, Or, Requantise, Unary, Xor
from ir.ops.integer import QuantiseLinear
from ir.ops.linalg import MatMul
from ir.ops.normalisation import Softmax
from ir.ops.partial import Finish
from ir.ops.reduction import Cumulative, Reduce
from ir.ops.rounding import Rounded
from ir.ops.sampling import Resize
from ir.ops.spatial import Pool
from ir.ops.streams import Callback
from ir.rewrite import Names
from passes.target import Target

_ON_REAL_NUMBERS = (Unary, Binary, Softmax, Cumulative, Reduce, Resize, Pool)
_NO_ARITHMETIC = (ViewOp, JoinOp, Callback, Requantise, QuantiseLinear, Finish)


def fall_back_to_floats(graph: Graph, target: Target) -> Graph:
    """The results stay quantised, and are within one step of the exact ones."""
    names, nodes = Names(graph.tensors), []
    for node in graph.nodes:
        is_missing = _is_on_real_numbers(node) and not target.supports(node)
        nodes += _alternative(node, target, names) if is_missing else [node]
    return graph if nodes == list(graph.nodes) else replace(graph, nodes=tuple(nodes))


def _is_on_real_numbers(node: Node) -> bool:
    if not all(each.type.quantisation for each in (*node.operands, *node.results)):
        return False
    if isinstance(node.op, MatMul):
        # Weights would be four times as large.
        return not any(each.is_constant for each in node.operands)
    return isinstance(node.op, _ON_REAL_NUMBERS) and not isinstance(node.op, And | Not | Or | Xor)


def _alternative(node: Node, target: Target, names: Names) -> list[Node]:
    """Float arithmetic inside one kernel is best, since it needs no float tensor."""
    op, (result,) = node.op, node.results
    if isinstance(op, Rounded):
        inside = replace(node, op=replace(op, arithmetic="float32"))
        if target.supports(inside):
            return [inside]
    if isinstance(op, Softmax | MatMul):
        op = replace(op, dtype=None)

    def real(tensor: Tensor) -> Tensor:
        return Tensor(names.fresh(f"{tensor.name}.float"), tensor.type.with_dtype(DType.FLOAT32))

    reals = {each: real(each) for each in dict.fromkeys((*node.operands, result))}
    *operands, _ = reals
    nodes = [
        *(Node(Requantise(DType.FLOAT32), (x,), (reals[x],), origin=node.origin) for x in operands),
        replace(
            node, op=op, operands=(*(reals[x] for x in node.operands),), results=(reals[result],)
        ),
        Node(Requantise(result.type.dtype), (reals[result],), (result,), origin=node.origin),
    ]
    return nodes if all(map(target.supports, nodes)) else [node]


def float_operators(graph: Graph) -> list[Node]:
    """What computes with float tensors in a graph that was quantised ahead of time, once each."""
    nodes = list(graph.all_nodes())
    if not any(map(_quantises, nodes)):
        return []
    found = {
        (node.op.kind, node.name, node.origin): node
        for node in reversed(nodes)
        if not isinstance(node.op, _NO_ARITHMETIC)
        and not node.bodies
        and any(t.type.dtype.is_float and not t.is_constant for t in node.operands)
    }
    return [*reversed(found.values())]


def _quantises(node: Node) -> bool:
    if isinstance(node.op, QuantiseLinear):
        return node.operands[1].is_constant
    return not isinstance(node.op, ViewOp) and any(t.type.quantisation for t in node.results)

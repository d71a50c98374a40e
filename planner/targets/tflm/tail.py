"""An estimate of TFLM's tail from a graph, which steers tiling before there is a file to count."""

from ir.graph import Graph, Node
from ir.ops.foreign import Opaque
from ir.ops.movement import Pad
from ir.ops.views import Slice
from planner.targets.tflm.builtins import builtin_of
from planner.targets.tflm.kernels.operator import StockOperator
from planner.targets.tflm.kernels.reference import Library, aligned

# The file's constant operands that an ordinary node holds as fields.
_HIDDEN_TENSORS = {
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM", "TRANSPOSE"), 1),
    **dict.fromkeys(("RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "PAD"), 1),
    **dict.fromkeys(("PADV2", "SLICE", "SPLIT_V"), 2),
    "STRIDED_SLICE": 3,
}


def estimated_tail_bytes(graph: Graph, library: Library) -> int:
    described = sum(map(library.struct_bytes, ("description", "quantisation")))
    total = library.struct_bytes("allocator") + described * len((*graph.inputs, *graph.outputs))
    total += sum(aligned(each.current.type.nbytes) for each in graph.states)
    for each in graph.walk():
        total += library.struct_bytes("tensor") * _tensor_count(each)
        total += sum(_operator_bytes(node, library) for node in each.nodes)
    return total


def _operator_bytes(node: Node, library: Library) -> int:
    operator = StockOperator.of_node(node)
    kept = (library.data_bytes(operator.name), *library.kept(operator))
    handles = library.pointer_bytes * len(library.scratch(operator))
    parsed = library.struct_bytes("node") + library.options(operator.name)[0]
    return parsed + sum(map(aligned, kept)) + handles


def _tensor_count(graph: Graph) -> int:
    ends = (*graph.inputs, *(t for node in graph.nodes for t in (*node.operands, *node.results)))
    count = len({each for each in ends if each.origin is not None or each.type.nbytes})
    # Equal amounts are written once, for all the new operators that use them.
    amounts: set[tuple[object, ...]] = set()
    for node in graph.nodes:
        op, is_new = node.op, node.origin is None or node.tile is not None
        if is_new and isinstance(op, Slice):
            amounts.update((op.starts, op.sizes))
        elif is_new and isinstance(op, Pad):
            amounts.add((op.before, op.after))
            count += bool(op.value)
        elif not isinstance(op, Opaque):
            count += _HIDDEN_TENSORS.get(builtin_of(node), 0)
    return count + len(amounts)

"""Letting attention read a cache where it is.

Exporters scale all the keys on every run, and copy each head of a cache once for every head of
queries that shares it. Here the scale moves to the queries, and the product broadcasts the cache.
"""

from dataclasses import replace
from typing import NamedTuple

from ir.dims import Shape
from ir.graph import Graph, Node, Tensor
from ir.layout import Layout, dense_strides, same_strides
from ir.op import Op, ViewOp
from ir.ops.cache import Append
from ir.ops.elementwise import Mul
from ir.ops.linalg import MatMul
from ir.ops.views import Broadcast, Reshape, Transpose
from ir.rewrite import Names, without_unread
from passes.rewrite.fuse.rewriter import either_way, is_plain, scalar


class _Reading(NamedTuple):
    """How a product's second operand comes from a cache."""

    cache: Tensor
    """Its filled positions."""
    views: list[Node]
    scales: list[Tensor]
    nodes: list[Node]


def read_caches_in_place(graph: Graph) -> Graph:
    if not any(isinstance(node.op, Append) for node in graph.nodes):
        return graph
    names, nodes, bypassed = Names(graph.tensors), [], set[Node]()
    for node in graph.nodes:
        reading = _reading(graph, node.operands[1]) if node.op == MatMul() else None
        made = reading and is_plain(node) and _product(node, reading, names)
        nodes += made or [node]
        bypassed.update(reading.nodes if reading and made else ())
    return replace(graph, nodes=without_unread(nodes, graph.observed, bypassed.__contains__))


def _reading(graph: Graph, tensor: Tensor) -> _Reading | None:
    views, scales, nodes = list[Node](), list[Tensor](), list[Node]()
    while (node := graph.producer(tensor)) and len(node.results) == 1:
        if isinstance(node.op, ViewOp):
            if (source := graph.producer(node.operands[0])) and isinstance(source.op, Append):
                return _Reading(tensor, views[::-1], scales, nodes)
            views.append(node)
            tensor = node.operands[0]
        elif node.op == Mul() and (scaling := _scaling(node)):
            tensor = scaling[0]
            scales.append(scaling[1])
        else:
            break
        nodes.append(node)
    return None


def _scaling(node: Node) -> tuple[Tensor, Tensor] | None:
    pairs = ((x, scale) for x, scale in either_way(node) if scalar(scale) is not None)
    return next((pair for pair in pairs if pair[0].type == node.results[0].type), None)


def _product(node: Node, reading: _Reading, names: Names) -> list[Node] | None:
    (queries, factor), cache = node.operands, reading.cache
    if cache.type.rank < 3 or queries.type.shape[:-2] != factor.type.shape[:-2]:
        return None
    *batch, heads, positions, width = cache.type.shape
    copies, views = _without_copies(cache, reading.views)
    is_transposed = _is_transposed(views, factor, (*batch, heads * copies, positions, width))
    if is_transposed is None or (copies == 1 and not reading.scales):
        return None
    made: list[Node] = []

    def add(op: Op, *operands: Tensor) -> Tensor:
        (kind,) = op.infer(tuple(each.type for each in operands))
        result = Tensor(names.fresh(f"{node.results[0].name}/{op.kind.lower()}"), kind)
        made.append(replace(node, op=op, operands=operands, results=(result,)))
        return result

    *_, rows, depth = queries.type.shape
    for scale in reading.scales:
        queries = add(Mul(), queries, scale)
    queries = add(Reshape((*batch, heads, copies, rows, depth)), queries)
    cache = add(Reshape((*batch, heads, 1, positions, width)), cache)
    if is_transposed:
        cache = add(Transpose((*range(len(batch) + 2), len(batch) + 3, len(batch) + 2)), cache)
    product = add(MatMul(), queries, cache)
    return [*made, replace(node, op=Reshape(node.results[0].type.shape), operands=(product,))]


def _without_copies(cache: Tensor, views: list[Node]) -> tuple[int, list[Node]]:
    """How often each head is repeated, and the views that follow that."""
    *outer, positions, width = cache.type.shape
    for index, view in enumerate(views):
        shape = view.results[0].type.shape
        if isinstance(view.op, Broadcast) and shape[:-3] + shape[-2:] == cache.type.shape:
            is_spread = view.operands[0].type.shape == (*outer, 1, positions, width)
            if is_spread and isinstance(copies := shape[-3], int):
                return copies, views[index + 1 :]
        if not isinstance(view.op, Reshape):
            break
    return 1, views


def _is_transposed(views: list[Node], factor: Tensor, whole: Shape) -> bool | None:
    """Whether the views turn each matrix of a tensor of that shape. None if they do more."""
    source = views[0].operands[0].type if views else factor.type
    layout = Layout(0, dense_strides(source.shape, source.itemsize))
    for view in views:
        assert isinstance(view.op, ViewOp)
        layouts = view.op.result_layouts(view.operands[0].type, layout)
        if layouts is None:
            return None
        (layout,) = layouts
    strides = dense_strides(whole, source.itemsize)
    turned = tuple((*each[:-2], each[-1], each[-2]) for each in (whole, strides))
    for answer, (shape, steps) in ((False, (whole, strides)), (True, turned)):
        if (factor.type.shape, layout.offset) == (shape, 0) and same_strides(
            shape, layout.strides, steps
        ):
            return answer
    return None

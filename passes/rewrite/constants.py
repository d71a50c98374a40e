"""Folding what importers leave unfolded: narrow weights that no operator could take as they are."""

from dataclasses import replace

from ir.build.folding import Evaluate, Folder, widens_weights
from ir.graph import Graph, Tensor
from ir.rewrite import replace_tensors


def fold_constants(graph: Graph, evaluate: Evaluate) -> Graph:
    """The widenings of constants, and what depends only on those. Not its sub-graphs."""
    if not any(map(widens_weights, graph.nodes)):
        return graph
    weight_bytes = sum(each.type.nbytes for each in graph.tensors.values() if each.is_constant)
    folder, nodes = Folder(evaluate, lambda: weight_bytes), []
    constants: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        values = None
        is_due = widens_weights(node) or not constants.keys().isdisjoint(node.operands)
        if is_due and not any(t.type.quantisation or t in graph.observed for t in node.results):
            operands = tuple(constants.get(each, each) for each in node.operands)
            values = folder.fold(replace(node, operands=operands))
        if values is None:
            nodes.append(node)
            continue
        constants |= {t: t.with_value(v) for t, v in zip(node.results, values, strict=True)}
    return replace_tensors(replace(graph, nodes=tuple(nodes)), constants)

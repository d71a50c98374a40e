"""Removing the work that nothing needs."""

from dataclasses import replace

from ir.graph import Graph


def remove_dead_code(graph: Graph) -> Graph:
    """Drop the nodes that no output, kept tensor, state or effect depends on."""
    needed = set(graph.observed)
    nodes = []
    for node in reversed(graph.nodes):
        has_effects = node.op.has_effects or any(
            inner.op.has_effects for body in node.bodies for g in body.walk() for inner in g.nodes
        )
        if has_effects or node.op.measured_dims() or not needed.isdisjoint(node.results):
            needed.update(node.operands)
            nodes.append(node)
    return graph if len(nodes) == len(graph.nodes) else replace(graph, nodes=tuple(nodes[::-1]))

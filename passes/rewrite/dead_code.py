"""Removing the work that nothing needs."""

from dataclasses import replace

from ir.graph import Graph, Node


def remove_dead_code(graph: Graph) -> Graph:
    """Drop the nodes that no output, kept tensor, state or effect depends on."""
    needed = set(graph.observed)
    nodes = []
    for node in reversed(graph.nodes):
        if must_run(node) or not needed.isdisjoint(node.results):
            needed.update(node.operands)
            nodes.append(node)
    return graph if len(nodes) == len(graph.nodes) else replace(graph, nodes=tuple(nodes[::-1]))


def must_run(node: Node) -> bool:
    """Whether it matters even when nothing reads its results."""
    inner = (each for body in node.bodies for graph in body.walk() for each in graph.nodes)
    return (
        node.op.has_effects or bool(node.op.measured_dims()) or any(n.op.has_effects for n in inner)
    )

"""Removing the work that nothing needs."""

from dataclasses import replace

from ir.graph import Graph, Node
from ir.rewrite import without_unread


def remove_dead_code(graph: Graph) -> Graph:
    """Drop the nodes that no output, kept tensor, state or effect depends on."""
    nodes = without_unread(graph.nodes, graph.observed, is_pure)
    return graph if len(nodes) == len(graph.nodes) else replace(graph, nodes=nodes)


def is_pure(node: Node) -> bool:
    """Whether it matters only for its results."""
    nodes = (node, *(each for body in node.bodies for each in body.all_nodes()))
    return not node.op.measured_dims() and not any(each.op.has_effects for each in nodes)

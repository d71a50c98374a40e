"""A plan that runs a model as it was imported, to check the rewrites that can't be turned off."""

from dataclasses import replace

from ir.graph import Graph
from ir.op import Types
from passes.allocate.search import allocate
from passes.rewrite.canonical import rewrite_least
from passes.verify import verify
from planner.api.boundary import with_boundary
from planner.api.plan import Plan


def as_imported(unshared: Plan) -> Plan | None:
    """Given a plan with no reuse and no optional rewrite. None if that already is such a plan."""
    target, settings = unshared.bound_target, unshared.options.settings()
    graph = rewrite_least(with_boundary(unshared.model.graph, unshared.options), target, settings)
    if _signatures(graph) <= _signatures(unshared.memory.graph):
        return None
    memory = allocate(graph, target, settings)
    verify(memory, target)
    return replace(unshared, memory=memory)


def _signatures(graph: Graph) -> set[tuple[str, Types, Types]]:
    return {(node.op.kind, node.operand_types, node.result_types) for node in graph.nodes}

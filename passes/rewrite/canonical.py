"""The rewrites in their order: from a graph as imported to the nodes that a target runs."""

from dataclasses import replace

from ir.graph import Graph
from ir.rewrite import bottom_up
from passes.rewrite.attention import read_caches_in_place
from passes.rewrite.channels import remove_constant_channels
from passes.rewrite.constants import fold_constants
from passes.rewrite.dead_code import remove_dead_code
from passes.rewrite.expand import expand_unsupported
from passes.rewrite.fuse import fuse, simplify
from passes.rewrite.halves import widen_halves
from passes.rewrite.layout import to_channels_last
from passes.rewrite.narrow import keep_weights_narrow
from passes.rewrite.quantise.floats import fall_back_to_floats
from passes.rewrite.quantise.fold import fold_quantisation
from passes.rewrite.quantise.signed import make_signed
from passes.settings import Settings, Technique
from passes.slide import ring_delay_lines
from passes.target import Target


def rewrite(graph: Graph, target: Target, settings: Settings) -> Graph:
    """One graph, but not its sub-graphs."""
    if target.keeps_operators:
        return target.lower(graph)
    if settings.uses(Technique.DEAD_CODE):
        graph = remove_dead_code(graph)
    # Weights stay narrow only if their readers take them before constants are folded.
    graph = fold_quantisation(graph, target)
    graph = keep_weights_narrow(widen_halves(graph, target))
    graph = _with_kernels(fold_constants(graph, target.evaluate), target)
    if settings.uses(Technique.FUSION):
        graph = fuse(read_caches_in_place(graph), target)
    if settings.uses(Technique.CONSTANT_CHANNELS):
        graph = remove_constant_channels(graph, target)
    if settings.uses(Technique.IN_PLACE):
        graph = ring_delay_lines(graph)
    if settings.uses(Technique.LAYOUT):
        moved = to_channels_last(graph, target, settings.boundary)
        is_due = moved is not graph and settings.uses(Technique.FUSION)
        graph = simplify(moved, target) if is_due else moved
    return target.lower(graph)


def rewrite_least(graph: Graph, target: Target, settings: Settings) -> Graph:
    """Only what gives every node a kernel. Quantising stays as written, and weights are widened.

    Sub-graphs are rewritten in full: nothing is compared inside them, so a step's difference
    there would grow unchecked.
    """

    def whole(body: Graph) -> Graph:
        return bottom_up(body, lambda each: rewrite(each, target, settings))

    if settings.uses(Technique.DEAD_CODE):
        graph = remove_dead_code(graph)
    graph = replace(graph, nodes=tuple(node.map_bodies(whole) for node in graph.nodes))
    least = _with_kernels(widen_halves(graph, target), target)
    if not all(map(target.supports, least.nodes)):
        least = _with_kernels(keep_weights_narrow(widen_halves(graph, target)), target)
    return target.lower(least)


def _with_kernels(graph: Graph, target: Target) -> Graph:
    return fall_back_to_floats(make_signed(expand_unsupported(graph, target)), target)

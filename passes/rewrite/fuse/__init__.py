"""Merging groups of nodes into one, so that the tensors between them never exist."""

from collections.abc import Iterator

from ir.graph import Graph, Node
from passes.rewrite.fuse import decomposed, epilogue, offered, padding
from passes.rewrite.fuse.rewriter import Fusion, Rewriter, Rule
from passes.rewrite.fuse.worth import is_worthwhile
from passes.target import Target

_RULES = (*offered.RULES, *decomposed.RULES, *epilogue.RULES, *padding.RULES)


def fuse(graph: Graph, target: Target) -> Graph:
    """Fuse what the target has kernels for, where that needs no more memory. Not sub-graphs."""
    return _rewrite(graph, target, _RULES)


def simplify(graph: Graph, target: Target) -> Graph:
    """Only what operators offer, such as the cancelling of two transposes."""
    return _rewrite(graph, target, offered.RULES)


def _rewrite(graph: Graph, target: Target, rules: tuple[Rule, ...]) -> Graph:
    rewriter = Rewriter(graph)
    for node in graph.nodes:
        # A fused node may end another group: a recognised GELU can join the product before it.
        while fusion := next(_allowed(node, rewriter, target, rules), None):
            rewriter.apply(fusion)
            node = fusion.node
    return rewriter.finish()


def _allowed(
    node: Node, rewriter: Rewriter, target: Target, rules: tuple[Rule, ...]
) -> Iterator[Fusion]:
    """The fusions of groups that end with this node."""
    for ops, rule in rules:
        if isinstance(node.op, ops):
            for fusion in rule(node, rewriter):
                if rewriter.permits(fusion) and is_worthwhile(fusion, rewriter, target):
                    yield fusion

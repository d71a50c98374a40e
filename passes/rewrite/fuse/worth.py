"""Whether a legal fusion is a gain on a target."""

from collections.abc import Sequence

from ir.errors import UnsupportedError
from ir.graph import Graph, Node, Tensor
from passes.live_bytes import loads_of
from passes.rewrite.fuse.rewriter import Fusion, Rewriter
from passes.settings import Settings, Technique
from passes.target import Target, contract_of

_WITHOUT_OVERLAP = Settings(without=frozenset({Technique.OVERLAP}))
"""Whether two buffers can overlap in part depends on more of the graph than the group."""


def is_worthwhile(fusion: Fusion, rewriter: Rewriter, target: Target) -> bool:
    """Whether the target can run the fused node, in no more memory than the group needs."""
    if not target.supports(fusion.node):
        return False
    group = sorted(fusion.group, key=rewriter.steps.__getitem__)
    end = rewriter.steps[group[-1]]
    lasting = {t for node in group for t in node.operands if rewriter.outlives(t, end)}
    try:
        before = _peak_bytes(group, lasting, target)
    except UnsupportedError:
        return True
    return _peak_bytes([fusion.node], lasting, target) <= before


def _peak_bytes(nodes: Sequence[Node], lasting: set[Tensor], target: Target) -> int:
    """The most that these nodes' tensors and scratch take, run in a row, with in-place reuse."""
    read = {operand for node in nodes for operand in node.operands}
    graph = Graph.of(nodes, (*(lasting & read), *nodes[-1].results))
    loads = loads_of(graph, [contract_of(node, target) for node in nodes], _WITHOUT_OVERLAP)
    return max(loads.profile(range(len(nodes)))[0])

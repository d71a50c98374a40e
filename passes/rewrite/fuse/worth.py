"""Whether a legal fusion is a gain on a target."""

from collections.abc import Sequence

from ir.errors import UnsupportedError
from ir.graph import Node, Tensor
from passes.rewrite.fuse.rewriter import Fusion, Rewriter
from passes.target import Target, contract_of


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
    last_readers = {operand: node for node in nodes for operand in node.operands}
    computed = {result for node in nodes for result in node.results}
    live = sum(t.type.nbytes for t in last_readers if not t.is_constant and t not in computed)
    peak = 0
    for node in nodes:
        contract = contract_of(node, target)
        ended = {
            each
            for each in node.operands
            if last_readers[each] is node and each not in lasting and not each.is_constant
        }
        live += sum(result.type.nbytes for result in node.results)
        is_in_place = any(node.operands[index] in ended for index in contract.in_place)
        peak = max(peak, live + contract.scratch_bytes - is_in_place * node.results[0].type.nbytes)
        live -= sum(each.type.nbytes for each in ended)
    return peak

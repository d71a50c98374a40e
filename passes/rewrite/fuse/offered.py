"""The simplifications that operators offer themselves."""

from collections.abc import Iterator

from ir.graph import Node
from ir.op import Op
from passes.rewrite.fuse.rewriter import Fusion, Rewriter, Rule


def _keeps_numbers(node: Node) -> bool:
    """A view that changes the quantisation does arithmetic."""
    return len({each.type.quantisation for each in (*node.operands, *node.results)}) == 1


def _is_idle(node: Node) -> bool:
    return node.op.is_idle(node.operand_types) and _keeps_numbers(node)


def _composed(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    earlier = rewriter.producer(node.operands[0]) if len(node.operands) == 1 else None
    op = earlier and node.op.composed(earlier.op)
    if earlier and op and _keeps_numbers(earlier) and _keeps_numbers(node):
        yield Fusion.of(node, [earlier], op, earlier.operands)


def _without_idle(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    """An idle node goes into the one that reads it, or else into the one that it reads."""
    for operand in node.operands:
        if (idle := rewriter.producer(operand)) and _is_idle(idle):
            operands = (idle.operands[0] if each is operand else each for each in node.operands)
            yield Fusion.of(node, [idle], node.op, operands)
    if _is_idle(node) and (last := rewriter.producer(node.operands[0])) and len(last.results) == 1:
        yield Fusion.of(node, [last], last.op, last.operands, last)


RULES: tuple[Rule, ...] = ((Op, _composed), (Op, _without_idle))

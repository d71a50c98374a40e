"""A join's parts are written straight into its result."""

from functools import partial

from ir.graph import Node
from ir.layout import Layout
from ir.op import JoinOp
from ir.rewrite import symbols_in
from passes.allocate.share import geometry
from passes.allocate.share.context import SharingState, check_same_values
from passes.allocate.share.groups import Layouts
from passes.plan import Role
from passes.settings import Technique


class _Parts:
    """The layouts of a join's parts, remembered so that a wide join costs linear time."""

    def __init__(self, node: Node, op: JoinOp) -> None:
        self._node, self._op = node, op
        self._known: dict[Layout, tuple[Layout, ...]] = {}

    def derive(self, index: int, layouts: Layouts) -> Layout:
        whole = layouts[self._node.results[0]]
        if whole not in self._known:
            self._known[whole] = self._op.operand_layouts(self._node.operand_types, whole)
        return self._known[whole][index]


def share_join(context: SharingState, step: int, node: Node, op: JoinOp) -> None:
    if not context.settings.uses(Technique.CONCAT):
        return
    (result,) = node.results
    filled = [index for index, part in enumerate(node.operands) if part.type.nbytes]
    parts = _Parts(node, op)
    if _try_side_by_side(context, node, filled, parts):
        refusals: list[str | None] = [None] * len(filled)
    else:
        context.start(result)
        buffers = [context.groups.of.get(part) for part in node.operands]
        is_repeated = len(set(buffers) - {None}) < len(buffers) - buffers.count(None)
        may_weave = context.contracts[step].interleaves or not is_repeated
        refusals = [_try_part(context, node, index, parts, may_weave) for index in filled]
    for index, refusal in zip(filled, refusals, strict=True):
        context.record(Technique.CONCAT, step, node.operands[index], result, refusal)
    if not any(refusals):
        context.groups.skipped.add(step)


def _try_part(
    context: SharingState, node: Node, index: int, parts: _Parts, may_weave: bool
) -> str | None:
    part, (result,) = node.operands[index], node.results
    refusal = check_same_values(part, node.results)
    if refusal:
        return refusal
    if not result.type.is_static and context.measured.intersection(symbols_in(result)):
        return f"the size of {result.name} depends on data, so its parts have no place yet"
    if result in context.restraint.copied_joins:
        return f"{result.name} would take its room during the peak, so a copy does better"
    place = partial(parts.derive, index)
    has_holes = geometry.has_holes(part.type, place(context.groups.layouts))
    if has_holes and (context.restraint.no_holes or not may_weave):
        return f"its part of {result.name} is not contiguous, and a copy does better"
    return context.groups.move(part, context.groups.of[result], place)


def _try_side_by_side(context: SharingState, node: Node, filled: list[int], parts: _Parts) -> bool:
    """Make the result a view, if its parts already lie in one buffer as they would in it."""
    first, (result,) = node.operands[filled[0]], node.results
    group = context.groups.of.get(first)
    if group is None or group.role is Role.HEAP or result in context.homes:
        return False
    for index in filled:
        part = node.operands[index]
        if context.groups.of.get(part) is not group or check_same_values(part, node.results):
            return False
    layout = context.groups.layouts[first]
    known = {result: layout}
    if not all(
        geometry.same_layout(part.type, context.groups.layouts[part], parts.derive(index, known))
        for index in filled
        for part in [node.operands[index]]
    ) or context.check_home(result, group, layout, is_written=False):
        return False
    context.groups.add(result, group, layout, lambda layouts: layouts[first])
    group.members += [(node.operands[i], partial(parts.derive, i)) for i in filled]
    return True

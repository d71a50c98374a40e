"""A result takes the bytes of an operand that nothing reads afterwards."""

from functools import partial

from ir.graph import Node, Tensor
from ir.layout import Layout
from passes.allocate.share import geometry
from passes.allocate.share.context import SharingState
from passes.allocate.share.groups import Group, Layouts
from passes.plan import Role
from passes.settings import Technique


def share_in_place(context: SharingState, step: int, node: Node) -> None:
    if not context.settings.uses(Technique.IN_PLACE):
        return
    result = node.results[0]
    operands = dict.fromkeys(node.operands[index] for index in context.contracts[step].in_place)
    candidates = [each for each in operands if not each.is_constant]
    # Taking over a whole buffer frees the most, and leaves the result free to be moved.
    candidates.sort(key=lambda each: context.groups.of[each].root.type.nbytes)
    for operand in candidates:
        if operand.type.size == result.type.size:
            refusal = _try_in_place(context, step, node, operand)
            if context.record(Technique.IN_PLACE, step, result, operand, refusal):
                return


def _try_in_place(context: SharingState, step: int, node: Node, operand: Tensor) -> str | None:
    result, group = node.results[0], context.groups.of[operand]
    if group.role is Role.INPUT:
        return f"{operand.name} is the caller's input, which is never written"
    if group.role is Role.HEAP:
        return f"{operand.name} is outside the arena"
    if geometry.repeats_elements(*context.groups.placed(operand)):
        return f"{operand.name} is a broadcast, so its elements share bytes"
    derive = partial(_derive_in_place, operand, result)
    layout = derive(context.groups.layouts)
    if layout is None:
        return f"the elements of {operand.name} have another size or arrangement"
    return (
        context.groups.check_unread(operand, step)
        or _check_other_operands(context, step, node, group, layout)
        or context.check_home(result, group, layout, is_written=True)
        or context.add(result, group, layout, derive, is_written=True)
    )


def _check_other_operands(
    context: SharingState, step: int, node: Node, group: Group, layout: Layout
) -> str | None:
    contract, written = context.contracts[step], (node.results[0].type, layout)
    meet = geometry.may_share_bytes if contract.interleaves else geometry.extents_meet
    for index, other in enumerate(node.operands):
        if context.groups.of.get(other) is group:
            placed = context.groups.placed(other)
            is_replaced = index in contract.in_place and geometry.same_elements(placed, written)
            if not is_replaced and meet(placed, written):
                return f"the kernel also reads those bytes through {other.name}"
    return None


def _derive_in_place(operand: Tensor, result: Tensor, layouts: Layouts) -> Layout | None:
    layout = layouts[operand]
    if operand.type.storage_shape != result.type.storage_shape:
        layout = geometry.dense_layout(result.type, layout.offset)
    is_same = geometry.same_elements((operand.type, layouts[operand]), (result.type, layout))
    return layout if is_same else None

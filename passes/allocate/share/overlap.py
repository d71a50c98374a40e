"""Partial overlap: a result may start a kernel's lead below an operand that it finishes with."""

from collections.abc import Sequence

from ir.dims import fixed
from ir.graph import Node, Tensor
from ir.op import JoinOp
from passes.allocate.share.geometry import is_contiguous
from passes.placement import Overlap
from passes.plan import Decision, MemoryPlan, Role
from passes.settings import Technique
from passes.target import Contract


def find_overlaps(
    plan: MemoryPlan, contracts: Sequence[Contract]
) -> tuple[list[Overlap], list[Decision]]:
    """The pairs of buffers, by index in the plan, that placement may overlap."""
    observed = {plan.views[t.name].buffer for t in plan.graph.observed if not t.is_constant}
    overlaps, decisions = [], []
    for step, (node, contract) in enumerate(zip(plan.graph.nodes, contracts, strict=True)):
        if contract.skippable and isinstance(node.op, JoinOp):
            continue  # It writes some parts and leaves others, so no one lead describes it.
        for index, lead in contract.leads.items():
            operand, result = node.operands[index], node.results[0]
            if operand.is_constant or plan.steps[step].skipped:
                continue
            below, above = plan.views[result.name], plan.views[operand.name]
            if below.buffer == above.buffer:
                continue
            refusal = _check(plan, step, node, operand, observed)
            decisions.append(Decision(Technique.OVERLAP, step, result.name, operand.name, refusal))
            if refusal is None:
                shift = fixed(below.byte_offset - above.byte_offset)
                overlaps.append(Overlap(below.buffer, above.buffer, lead + shift))
    return overlaps, decisions


def _check(
    plan: MemoryPlan, step: int, node: Node, operand: Tensor, observed: set[int]
) -> str | None:
    """The two buffers must meet at this step alone, and only through these two tensors."""
    result = node.results[0]
    for tensor in (operand, result):
        view = plan.views[tensor.name]
        if plan.buffer_of(tensor).role is not Role.ARENA:
            return f"{tensor.name} is outside the arena"
        if not is_contiguous(tensor.type, view.layout) or not isinstance(view.byte_offset, int):
            return f"{tensor.name} is not one fixed run of bytes"
        sharers = [t for t in (*node.operands, *node.results) if not t.is_constant]
        if sum(plan.views[t.name].buffer == view.buffer for t in sharers) > 1:
            return f"the kernel also uses the buffer of {tensor.name} in another role"
    if plan.buffer_of(operand).upper > step + 1 or plan.views[operand.name].buffer in observed:
        return f"the buffer of {operand.name} is read later"
    if plan.buffer_of(result).lower < step or (step == 0 and _holds_an_input(plan, result)):
        return f"the buffer of {result.name} already holds other tensors"
    return None


def _holds_an_input(plan: MemoryPlan, tensor: Tensor) -> bool:
    buffer = plan.views[tensor.name].buffer
    return any(plan.views[each.name].buffer == buffer for each in plan.graph.inputs)

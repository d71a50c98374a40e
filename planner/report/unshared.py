"""Why a tensor has bytes of its own, where the passes had no share to refuse."""

from ir.graph import Node, Tensor
from ir.op import JoinOp, ViewOp
from ir.ops.tiled import Tiled
from ir.ops.views import Transfer
from passes.plan import MemoryPlan, Role
from passes.settings import Settings, Technique
from passes.target import Target, contract_of
from planner.report.figures import Planned


def why_unshared(memory: MemoryPlan, plan: Planned) -> dict[Tensor, str]:
    """For each result in the arena that has neither an operand's bytes nor a refusal of them."""
    decided = {(each.step, each.tensor) for each in memory.decisions}
    decided |= {(each.step, each.other) for each in memory.decisions}
    settings, reasons = plan.options.settings(), {}
    for step, node in enumerate(memory.graph.nodes):
        for result in node.results:
            if (step, result.name) not in decided and memory.buffer_of(result).role is Role.ARENA:
                reasons[result] = _reason(node, result, plan.bound_target, settings)
    return reasons


def _reason(node: Node, result: Tensor, target: Target, settings: Settings) -> str:
    if not result.type.nbytes:
        return "it has no bytes"
    if all(each.is_constant for each in node.operands):
        return "its operator reads no tensor that a run computes"
    if isinstance(node.op, Transfer):
        return "it is a copy that was made to be in another memory"
    if result is not node.results[0] and not isinstance(node.op, ViewOp):
        return "only an operator's first result can take an operand's bytes"
    if isinstance(node.op, Tiled):
        return "its loop can't write it over an operand that it has yet to finish with"
    contract = contract_of(node, target)
    offered = {
        Technique.VIEWS: contract.skippable and isinstance(node.op, ViewOp),
        Technique.CONCAT: contract.skippable and isinstance(node.op, JoinOp),
        Technique.IN_PLACE: bool(contract.in_place),
        Technique.OVERLAP: bool(contract.leads),
    }
    if off := [str(each) for each in offered if offered[each] and not settings.uses(each)]:
        return f"--without turned off {' and '.join(off)}"
    if any(offered.values()):
        return "no operand that its kernel could write over has its size, and is not a constant"
    return f"the {target.name} target's {node.op.kind} kernel can't write over its operands"

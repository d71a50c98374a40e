"""The time of a quantised plan, which goes with the number of blocks that its scratch allows.

Integer kernels get by on so little scratch that numpy's cost for each call is nearly all of it.
"""

from ir.graph import Node
from ir.ops.tiled import Tiled
from passes.loops import Pieces, loop_calls
from passes.plan import MemoryPlan
from passes.target import Target
from planner.targets.numpy.kernel import kernel_for

_BLOCK_NS = 40_000


def quantised_run_ns(plan: MemoryPlan, target: Target) -> float | None:
    """None for a plan without quantised operators, or with sizes that only a run knows."""
    tensors = [each.type for graph in plan.graph.walk() for each in graph.tensors.values()]
    if not any(each.quantisation for each in tensors) or not all(t.is_static for t in tensors):
        return None
    steps = range(len(plan.steps))
    return sum(_step_ns(plan, index, plan.graph.nodes[index], 0, target) for index in steps)


def _step_ns(plan: MemoryPlan, index: int, node: Node, lent_bytes: int, target: Target) -> float:
    """A loop lends its own scratch to the pieces that have less."""
    step = plan.steps[index]
    nbytes = max(lent_bytes, plan.scratch_bytes(step))
    if isinstance(node.op, Tiled):
        (body,) = step.bodies
        return sum(
            (run.stop - run.first) * _step_ns(body, call.step, call.node(run.first), nbytes, target)
            for call in loop_calls(node.op, body)
            if isinstance(call, Pieces)
            for run in call.runs
        )
    if step.skipped:
        return 0
    if not nbytes or not any(each.quantisation for each in node.operand_types + node.result_types):
        return target.step_cost(node)
    kernel = kernel_for(node)
    wanted = kernel.contract.wanted_scratch_bytes
    blocks = kernel.block_count(nbytes) if kernel.block_count else 2 * -(-wanted // nbytes)
    return target.step_cost(node) + _BLOCK_NS * blocks

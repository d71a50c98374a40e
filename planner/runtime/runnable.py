"""Which plan runs on this machine."""

import weakref
from dataclasses import replace

from ir.errors import InputError, UnsupportedError
from ir.graph import Graph
from ir.ops.foreign import Opaque
from planner.api.plan import Plan
from planner.targets import target_of
from planner.targets.shared.executor import Executes

_replanned: "weakref.WeakKeyDictionary[Plan, Plan]" = weakref.WeakKeyDictionary()


def require_plan(plan: object) -> None:
    if not isinstance(plan, Plan):
        raise InputError(f"{plan!r} is not a plan. Make one with planner.compile or planner.load.")


def runnable(plan: Plan) -> Plan:
    """The plan itself if its kernels run here, or else its model planned for the numpy kernels.

    Offsets are safe only for the kernels that they were verified for.
    """
    require_plan(plan)
    if plan.target == "numpy" or isinstance(target_of(plan.options), Executes):
        _require_kernels(plan.memory.graph)
        return plan
    if plan not in _replanned:
        _require_kernels(plan.model.graph)
        _replanned[plan] = planned_for_numpy(plan)
    return _replanned[plan]


def planned_for_numpy(plan: Plan, *without: str, io: str | None = None) -> Plan:
    # Imported here, since running a saved plan needs none of the passes.
    from planner.api.compile import compile

    options = replace(plan.options, target="numpy", cpu=None, budget=None, memories=(), place=())
    return compile(replace(plan, options=options), without=(*options.without, *without), io=io)


def _require_kernels(graph: Graph) -> None:
    nodes = graph.all_nodes()
    if opaque := sorted({node.op.kind for node in nodes if isinstance(node.op, Opaque)}):
        raise UnsupportedError(
            "the model can be planned and exported, but not run: there is no kernel for "
            f"{', '.join(opaque)}. Run it in the runtime that it is exported for."
        )

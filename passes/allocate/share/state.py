"""A state's next value is built in the state's own bytes."""

from ir.graph import Node
from passes.allocate.share.context import SharingState
from passes.settings import Technique


def share_state(context: SharingState, step: int, node: Node) -> None:
    """The closing copy of a state's next value, which is skipped if that can be built there."""
    (value,), (result,) = node.operands, node.results
    current = context.commits[result]
    state, layout = context.groups.of[current], context.groups.layouts[current]
    group = context.groups.of.get(value)
    if group and group is not state and context.settings.uses(Technique.IN_PLACE):
        born = min(context.graph.producers.get(tensor, -1) for tensor in group.tensors)
        refusal: str | None = f"the old value of {current.name} is still needed"
        if (
            current in context.staged[value]
            and sum(tensor in context.staged for tensor in group.tensors) == 1
            and all(context.groups.last_reads[tensor] < born for tensor in state.tensors)
        ):
            refusal = context.groups.move(value, state, lambda _: layout)
        context.record(Technique.IN_PLACE, step, value, current, refusal)
    if context.groups.of.get(value) is state:
        context.groups.skipped.add(step)
    context.groups.add(result, state, layout, lambda _: layout)

"""The sharing rules, applied to each node in order: views, in-place results and join parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ir.graph import Graph, Node, Tensor
from ir.op import JoinOp, ViewOp
from ir.ops.views import Transfer
from passes.allocate.share import geometry
from passes.allocate.share.context import Restraint, SharingState
from passes.allocate.share.groups import Group, Layouts
from passes.allocate.share.in_place import share_in_place
from passes.allocate.share.joins import share_join
from passes.allocate.share.state import share_state
from passes.allocate.share.views import share_views
from passes.plan import Decision, Role
from passes.settings import Settings
from passes.target import Contract, Target


@dataclass(frozen=True)
class Sharing:
    groups: Mapping[Tensor, Group]
    layouts: Layouts
    skipped: frozenset[int]
    decisions: tuple[Decision, ...]

    @property
    def has_holes(self) -> bool:
        """Whether a tensor holds on to bytes between its own, which a copy would let go."""
        return any(
            self.groups[tensor].role is Role.ARENA and geometry.has_holes(tensor.type, layout)
            for tensor, layout in self.layouts.items()
            if tensor.type.nbytes and self.groups[tensor].root is not tensor
        )


def share(
    graph: Graph,
    contracts: Sequence[Contract],
    target: Target,
    settings: Settings,
    restraint: Restraint,
) -> Sharing:
    """Give every tensor of a scheduled graph a layout in a group."""
    context = SharingState(graph, contracts, target, settings, restraint)
    for step, node in enumerate(graph.nodes):
        _visit(context, step, node)
    groups = context.groups
    return Sharing(groups.of, groups.layouts, frozenset(groups.skipped), tuple(context.decisions))


def _visit(context: SharingState, step: int, node: Node) -> None:
    contract = context.contracts[step]
    if node.results and node.results[0] in context.commits:
        share_state(context, step, node)
        return
    can_share = not contract.allocates and any(result.type.nbytes for result in node.results)
    can_share = can_share and not any(result.type.dtype.is_object for result in node.results)
    can_share = can_share and not isinstance(node.op, Transfer)
    if can_share and contract.skippable and isinstance(node.op, ViewOp):
        share_views(context, step, node, node.op)
    elif can_share and contract.skippable and isinstance(node.op, JoinOp):
        share_join(context, step, node, node.op)
    if can_share and node.results[0] not in context.groups.of:
        share_in_place(context, step, node)
    for result in node.results:
        if result not in context.groups.of:
            context.start(result, allocated=contract.allocates)

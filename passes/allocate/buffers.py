"""From groups of tensors to buffers with lifetimes: a plan that lacks only its arena offsets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ir.dims import lower, upper
from ir.graph import Graph, Tensor
from ir.layout import align
from ir.ops.tiled import Tiled
from passes.allocate.liveness import Hold, lifetime
from passes.allocate.share import geometry
from passes.allocate.share.groups import Group
from passes.allocate.share.rules import Sharing
from passes.plan import MemoryPlan, PlannedBuffer, Role, Step, View
from passes.settings import Settings, Technique
from passes.target import Contract


def draft_plan(
    graph: Graph,
    contracts: Sequence[Contract],
    bodies: Mapping[Graph, MemoryPlan],
    sharing: Sharing,
    alignment: int,
    settings: Settings,
) -> MemoryPlan:
    buffers: list[PlannedBuffer] = []
    indices: dict[Group, int] = {}
    state_offsets, state_bytes = _state_offsets(graph, alignment)
    whole_run = (0, max(len(graph.nodes), 1))
    for group, holds in _holds(graph, sharing, alignment).items():
        nbytes = group.root.type.nbytes
        nbytes = align(nbytes, alignment) if group.role is Role.ARENA else nbytes
        first, last, gaps = lifetime(holds, nbytes)
        if group.role is Role.STATE or not settings.uses(Technique.LIVENESS):
            first, last = whole_run
        if group.role is not Role.ARENA or not settings.uses(Technique.LIVENESS):
            gaps = ()
        offset = state_offsets[group.index] if group.role is Role.STATE else group.index
        indices[group] = len(buffers)
        buffers.append(
            PlannedBuffer(group.root.name, group.role, nbytes, offset, first, last, gaps)
        )

    def add_temporary(name: str, nbytes: int, step: int) -> int:
        is_brief = settings.uses(Technique.SCRATCH) and settings.uses(Technique.LIVENESS)
        steps = (step, step + 1) if is_brief else whole_run
        buffers.append(PlannedBuffer(name, Role.ARENA, align(nbytes, alignment), 0, *steps))
        return len(buffers) - 1

    steps = []
    for step, (node, contract) in enumerate(zip(graph.nodes, contracts, strict=True)):
        scratch = body_arena = None
        is_skipped = step in sharing.skipped
        if not is_skipped and (contract.scratch_bytes or contract.wanted_scratch_bytes):
            scratch = add_temporary(f"scratch of {node.label}", contract.scratch_bytes, step)
        plans = tuple(bodies[body] for body in node.bodies)
        if plans:
            held = "rings" if isinstance(node.op, Tiled) else "sub-graphs"
            largest = max(body.arena_bytes for body in plans)
            body_arena = add_temporary(f"{held} of {node.label}", largest, step)
        steps.append(Step(is_skipped, scratch, body_arena, plans))
    views = {
        name: View(indices[sharing.groups[tensor]], *sharing.layouts[tensor])
        for name, tensor in graph.tensors.items()
        if not tensor.is_constant
    }
    return MemoryPlan(
        graph=graph,
        boundary=settings.boundary,
        buffers=tuple(buffers),
        views=views,
        steps=tuple(steps),
        arena_bytes=0,
        state_bytes=state_bytes,
        lower_bound_bytes=0,
        optimal=False,
        decisions=sharing.decisions,
    )


def _state_offsets(graph: Graph, alignment: int) -> tuple[list[int], int]:
    offsets, total = [], 0
    for state in graph.states:
        offsets.append(total)
        total += align(state.current.type.nbytes, alignment)
    return offsets, total


def _holds(graph: Graph, sharing: Sharing, alignment: int) -> dict[Group, list[Hold]]:
    holds: dict[Group, list[Hold]] = defaultdict(list)
    for tensor in graph.tensors.values():
        if tensor.is_constant:
            continue
        group, born = sharing.groups[tensor], graph.producers.get(tensor, 0)
        size = group.root.type.nbytes
        for part, until in _needs(graph, tensor, (tensor.type, sharing.layouts[tensor])):
            start, stop = 0, size
            if part[0].nbytes == 0:
                stop = 0
            elif group.members or part[0] is not tensor.type:
                low, high = geometry.extent(*part)
                start, stop = max(lower(low), 0), min(upper(high), size)
            if group.role is Role.ARENA:
                start, stop = start - start % alignment, align(stop, alignment)
            holds[group].append(Hold(born, until, start, stop))
    return holds


def _needs(
    graph: Graph, tensor: Tensor, placed: geometry.Placed
) -> Iterator[tuple[geometry.Placed, int]]:
    """The parts of a tensor that are needed, each with the first step at which it is not."""
    if tensor in graph.observed:
        yield placed, max(len(graph.nodes), 1)
        return
    for step in reversed(graph.readers[tensor]):
        for part in geometry.read_by(graph.nodes[step], *placed):
            yield part, step + 1
            if part[0] is tensor.type and part[1] == placed[1]:
                return
    yield placed, graph.producers.get(tensor, 0) + 1

"""The checks that don't depend on time: a plan's parts refer to each other, and fit."""

from ir.errors import VerificationError
from ir.graph import Node
from passes.plan import MemoryPlan, PlannedBuffer, Role, Step
from passes.target import Target


def check_structure(plan: MemoryPlan, target: Target) -> None:
    graph = plan.graph
    require(len(plan.steps) == len(graph.nodes), "the plan has not one step for each node")
    require(
        0 <= plan.lower_bound_bytes <= plan.arena_bytes and plan.state_bytes >= 0,
        f"an arena of {plan.arena_bytes} bytes contradicts its bound, {plan.lower_bound_bytes}",
    )
    for buffer in plan.buffers:
        _check_buffer(plan, buffer, target.alignment)
    computed = {name for name, tensor in graph.tensors.items() if not tensor.is_constant}
    for name in sorted(computed ^ set(plan.views)):
        raise VerificationError(f"{name} must have a view if, and only if, it is computed")
    for name, view in plan.views.items():
        require(0 <= view.buffer < len(plan.buffers), f"{name} is in a buffer that doesn't exist")
        require(
            len(view.byte_strides) == len(graph.tensors[name].type.storage_shape),
            f"{name} has not one stride for each axis",
        )
    _check_parts(plan, target.alignment)
    for index, (node, step) in enumerate(zip(graph.nodes, plan.steps, strict=True)):
        _check_step(plan, index, node, step, target)
    for decision in plan.decisions:
        require(
            0 <= decision.step < len(plan.steps)
            and decision.tensor in graph.tensors
            and decision.other in graph.tensors,
            f"the decision on {decision.tensor} and {decision.other} is not about this graph",
        )


def _check_parts(plan: MemoryPlan, alignment: int) -> None:
    require(
        all(part.start <= part.stop and part.start % alignment == 0 for part in plan.parts),
        f"an arena of {plan.arena_bytes} bytes can't come apart at {list(plan.cuts)}",
    )
    require(len(plan.memories) in (0, len(plan.parts)), "the plan has not one part for each memory")
    for memory, part in zip(plan.memories, plan.parts, strict=False):
        used = part.stop - part.start + plan.state_bytes * memory.holds_state
        require(
            used <= memory.capacity_bytes,
            f"{memory.name} has {memory.capacity_bytes} bytes, and the plan puts {used} there",
        )
        for name in memory.required:
            buffer = plan.buffers[plan.views[name].buffer] if name in plan.views else None
            require(
                buffer is not None
                and buffer.role is Role.ARENA
                and plan.memories[buffer.memory] is memory,
                f"{name} is not in {memory.name}",
            )


def _check_buffer(plan: MemoryPlan, buffer: PlannedBuffer, alignment: int) -> None:
    what = f"the buffer of {buffer.name}, first used at step {buffer.lower},"
    steps = [0, buffer.lower, *(t for g in buffer.gaps for t in (g.lower, g.upper)), buffer.upper]
    require(
        steps == sorted(steps) and buffer.lower < buffer.upper <= max(len(plan.steps), 1),
        f"{what} is live at steps that don't exist",
    )
    windows = [gap.window for gap in buffer.gaps if gap.window]
    require(
        buffer.nbytes >= 0 and all(0 <= a <= b <= buffer.nbytes for a, b in windows),
        f"{what} has an impossible size",
    )
    part_count = len(plan.parts) if buffer.role is Role.ARENA else 1
    require(0 <= buffer.memory < part_count, f"{what} is in a memory that doesn't exist")
    if buffer.role in (Role.ARENA, Role.STATE):
        room, where = range(plan.state_bytes), f"the state of {plan.state_bytes} bytes"
        if buffer.role is Role.ARENA:
            room, where = plan.parts[buffer.memory], f"the arena of {plan.arena_bytes} bytes"
            where = f"its memory's [{room.start}:{room.stop}]" if plan.cuts else where
        require(
            room.start <= buffer.offset <= room.stop - buffer.nbytes,
            f"{what} takes bytes [{buffer.offset}:{buffer.offset + buffer.nbytes}], "
            f"outside {where}",
        )
        require(buffer.offset % alignment == 0, f"{what} is not aligned to {alignment} bytes")
    elif buffer.role is not Role.HEAP:
        is_input = buffer.role is Role.INPUT
        require(
            (plan.boundary.caller_inputs if is_input else plan.boundary.caller_outputs)
            and 0 <= buffer.offset < len(plan.graph.inputs if is_input else plan.graph.outputs),
            f"{what} is in an {buffer.role} that the caller doesn't provide",
        )


def _check_step(plan: MemoryPlan, index: int, node: Node, step: Step, target: Target) -> None:
    for buffer in (step.scratch, *step.body_buffers):
        if buffer is not None and not (
            0 <= buffer < len(plan.buffers) and plan.buffers[buffer].role is Role.ARENA
        ):
            raise VerificationError(f"step {index} ({node.label}) has scratch outside the arena")
    if not node.bodies and not step.bodies:
        return
    what = f"step {index} ({node.label})"
    require(
        [body.graph for body in step.bodies] == list(node.bodies) and not step.skipped,
        f"{what} has not one plan for each sub-graph",
    )
    rooms = [plan.buffers[index].nbytes for index in step.body_buffers]
    for body in step.bodies:
        require(
            len(rooms) == len(body.parts)
            and all(part.stop - part.start <= r for part, r in zip(body.parts, rooms, strict=True)),
            f"{what} has no room for sub-graph {body.graph.name}",
        )
        # A sub-graph is given no state region, so a buffer in one would be in its caller's.
        require(
            all(buffer.role is not Role.STATE for buffer in body.buffers),
            f"{what} has a sub-graph that uses state memory",
        )
        outputs = body.graph.outputs
        require(
            len(set(outputs)) == len(outputs) and all(t in body.graph.producers for t in outputs),
            f"{what} has a sub-graph that doesn't compute each of its outputs",
        )
        check_structure(body, target)


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise VerificationError(problem)

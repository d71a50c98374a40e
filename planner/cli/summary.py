"""A plan's figures, as a few rows for people and as JSON for programs."""

from typing import TYPE_CHECKING

from planner.sizes import format_exact_size, format_size

if TYPE_CHECKING:
    from planner.plan import Plan


def summary_rows(plan: "Plan") -> list[tuple[str, str]]:
    memory = plan.memory
    proof = "the placement is optimal" if plan.optimal else "the placement is not proved optimal"
    ratio = f", {plan.unshared_bytes / plan.arena_bytes:.1f}x the arena" if plan.arena_bytes else ""
    rows = [
        ("arena", format_exact_size(plan.arena_bytes)),
        ("lower bound", f"{format_exact_size(plan.lower_bound_bytes)}: {proof}"),
        ("without reuse", format_size(plan.unshared_bytes) + ratio),
        ("weights", f"{format_size(plan.weight_bytes)}, outside the arena"),
    ]
    if plan.state_bytes:
        rows.append(("state", f"{format_exact_size(plan.state_bytes)}, in a region of its own"))
    if outside := list(plan.heap_tensors):
        more = f" and {len(outside) - 5} more" if len(outside) > 5 else ""
        rows.append(("on the heap", ", ".join(outside[:5]) + more))
    if memory.steps:
        step = memory.peak_step
        rows.append(
            ("peak", f"step {step} of {len(memory.steps)}: {memory.graph.nodes[step].label}")
        )
    return rows


def summary_json(plan: "Plan", seconds: float) -> dict[str, object]:
    memory = plan.memory
    return {
        "target": plan.target,
        "arena_bytes": plan.arena_bytes,
        "lower_bound_bytes": plan.lower_bound_bytes,
        "optimal": plan.optimal,
        "unshared_bytes": plan.unshared_bytes,
        "weight_bytes": plan.weight_bytes,
        "state_bytes": plan.state_bytes,
        "heap_tensors": list(plan.heap_tensors),
        "steps": len(memory.steps),
        "peak_step": memory.peak_step if memory.steps else None,
        "seconds": round(seconds, 3),
    }

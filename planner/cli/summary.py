"""A plan's figures, as a few rows for people and as JSON for programs."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from ir.names import brief
from planner.formats.sizes import format_exact_size, format_size

if TYPE_CHECKING:
    from passes.memories.traffic import MemoryUse
    from passes.plan import Sliding, Tiling
    from planner.api.plan import Plan
    from planner.report.ends import StreamedEnd

_SHOWN_REASONS = 3
_SHOWN_ENDS = 4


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
    if plan.bound_target.keeps_operators:
        from planner.cli.tflm_summary import tflm_rows

        rows[1:1] = tflm_rows(plan)
    rows[1:1] = _caller_rows(plan)
    rows[1:1] = (
        (
            f"  in {each.name}",
            f"{each.nbytes:,} of {each.capacity_bytes:,} bytes; "
            f"a run reads and writes {format_size(each.traffic_bytes)} there",
        )
        for each in plan.memories
    )
    if plan.state_bytes:
        homes = (f", in {each.name}" for each in plan.memories if each.state_bytes)
        where = f"in a region of its own{next(homes, '')}"
        rows.append(("state", f"{format_exact_size(plan.state_bytes)}, {where}"))
    if outside := list(plan.heap_tensors):
        more = f" and {len(outside) - 5} more" if len(outside) > 5 else ""
        rows.append(("on the heap", ", ".join(outside[:5]) + more))
    if memory.steps:
        step = memory.peak_step
        label = brief(memory.graph.nodes[step].label)
        rows.append(("peak", f"step {step} of {len(memory.steps)}: {label}"))
    if memory.sliding:
        rows += _sliding_rows(memory.sliding)
    if memory.tiling:
        rows += _tiling_rows(memory.tiling)
    if plan.target == "c" and plan.cpu:
        from planner.cli.c_summary import c_rows

        rows += c_rows(plan)
    return rows


def summary_json(plan: "Plan", seconds: float) -> dict[str, object]:
    from planner.api.plan import float_operators_of
    from planner.report.ends import streamed_ends

    memory = plan.memory
    return {
        "target": plan.target,
        "cpu": plan.cpu,
        "arena_bytes": plan.arena_bytes,
        "lower_bound_bytes": plan.lower_bound_bytes,
        "optimal": plan.optimal,
        "unshared_bytes": plan.unshared_bytes,
        "weight_bytes": plan.weight_bytes,
        "state_bytes": plan.state_bytes,
        "caller_bytes": memory.caller_bytes,
        "overhead_bytes": 0,
        "streams": list(map(_stream_json, streamed_ends(memory))),
        "memories": list(map(_memory_json, plan.memories)),
        "heap_tensors": list(plan.heap_tensors),
        "steps": len(memory.steps),
        "peak_step": memory.peak_step if memory.steps else None,
        "tiling": memory.tiling and _tiling_json(memory.tiling),
        "sliding": memory.sliding and _sliding_json(memory.sliding),
        "float_operators": [node.label for node in float_operators_of(plan)],
        **_target_json(plan),
        "notes": list(plan.notes),
        "seconds": round(seconds, 3),
    }


def _target_json(plan: "Plan") -> dict[str, object]:
    if plan.target == "c" and plan.cpu:
        from planner.cli.c_summary import c_json

        return c_json(plan)
    if not plan.bound_target.keeps_operators:
        return {}
    from planner.cli.tflm_summary import tflm_json

    return tflm_json(plan)


def _caller_rows(plan: "Plan") -> list[tuple[str, str]]:
    """What `--io` took out of the arena is somewhere else."""
    from planner.report.ends import describe_streams, streamed_ends

    if ends := streamed_ends(plan.memory):
        rows = [("streamed", str(each)) for each in ends[:_SHOWN_ENDS]]
        if more := ends[_SHOWN_ENDS:]:
            rows.append(("streamed", f"{len(more)} more, which --json lists"))
        return [*rows, ("the caller's", describe_streams(ends))]
    if not (held := plan.memory.caller_bytes):
        return []
    total = plan.arena_bytes + plan.state_bytes + held
    return [
        ("the caller's", f"{format_exact_size(held)} of inputs and outputs, outside the arena"),
        ("in all", format_exact_size(total)),
    ]


def _stream_json(end: "StreamedEnd") -> dict[str, object]:
    return {
        "name": end.name,
        "direction": "input" if end.is_input else "output",
        "bytes": end.nbytes,
        "pieces": end.pieces,
        "piece_bytes": end.piece_bytes,
    }


def _memory_json(memory: "MemoryUse") -> dict[str, object]:
    return {
        "name": memory.name,
        "bytes": memory.nbytes,
        "capacity_bytes": memory.capacity_bytes,
        "traffic_bytes": memory.traffic_bytes,
        "state_bytes": memory.state_bytes,
    }


def _sliding_rows(sliding: "Sliding") -> list[tuple[str, str]]:
    """Shares are of the whole window's multiply-accumulates."""
    whole, done = sliding.window_multiply_accumulates, sliding.multiply_accumulates
    hops = (f"{brief(each.input)} by {each.hop} along axis {each.axis}" for each in sliding.slides)
    share = f"{done / whole:.1%} of the window's {whole:,}" if whole else "as in the window"
    rows = [("slides", ", ".join(hops)), ("a run does", f"{done:,} multiply-accumulates, {share}")]
    for each in sliding.recomputed[:_SHOWN_REASONS]:
        work = f"{each.multiply_accumulates / max(whole, 1):.1%}, in {each.operators} operator(s)"
        rows.append(("done again", f"{work}: {each.reason}"))
    if more := sliding.recomputed[_SHOWN_REASONS:]:
        rows.append(("done again", f"for {len(more)} more reason(s), which --json lists"))
    return rows


def _sliding_json(sliding: "Sliding") -> dict[str, object]:
    return {**asdict(sliding), "multiply_accumulates": sliding.multiply_accumulates}


def _tiling_rows(tiling: "Tiling") -> list[tuple[str, str]]:
    regions = tiling.regions
    operators = sum(region.operators for region in regions)
    pieces = sum(region.pieces for region in regions)
    tiled = f"{operators} operator(s) in {len(regions)} region(s) and {pieces} pieces"
    work = f"{tiling.extra_share:.1%}" if tiling.extra_multiply_accumulates else "no"
    time = f"an estimated {tiling.estimated_slowdown:.2f}x the run time"
    return [
        ("tiled", f"{tiled}; untiled it takes {format_size(tiling.untiled_bytes)}"),
        ("traded", f"{work} more multiply-accumulates, and {time}"),
    ]


def _tiling_json(tiling: "Tiling") -> dict[str, object]:
    return {**asdict(tiling), "extra_multiply_accumulates": tiling.extra_multiply_accumulates}

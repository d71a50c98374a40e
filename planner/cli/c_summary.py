"""The whole cost of a plan's C on its CPU, for the summary."""

from dataclasses import asdict

from ir.errors import UnsupportedError
from planner.api.plan import Plan
from planner.formats.sizes import format_size
from planner.targets import cpu_of
from planner.targets.c.cost.estimate import FirmwareCost, estimate


def c_rows(plan: Plan) -> list[tuple[str, str]]:
    if not (cost := _estimate(plan)):
        return []
    parts = _ram_parts(plan, cost)
    shares = " + ".join(f"{name} {size:,}" for name, size in parts.items() if size)
    count = cost.instructions
    return [
        ("cpu", f"{plan.cpu}, estimated for GCC at -O2; `planner run` measures it"),
        ("  all RAM", f"about {format_size(sum(parts.values()))}: {shares}"),
        ("  flash", f"about {format_size(cost.flash_bytes)}, with the kernels and start-up code"),
        (
            "  instructions",
            "vary with the inputs" if count is None else f"about {_rounded(count):,}",
        ),
    ]


def c_json(plan: Plan) -> dict[str, object]:
    if not (cost := _estimate(plan)):
        return {}
    return {"estimated": {**asdict(cost), "ram_bytes": sum(_ram_parts(plan, cost).values())}}


def _estimate(plan: Plan) -> FirmwareCost | None:
    """None for a plan that can't be exported, which `export` explains."""
    cpu = cpu_of(plan.options)
    try:
        return estimate(plan.memory, cpu) if cpu else None
    except UnsupportedError:
        return None


def _ram_parts(plan: Plan, cost: FirmwareCost) -> dict[str, int]:
    return {
        "arena": plan.arena_bytes,
        "state": plan.state_bytes,
        "the caller's inputs and outputs": plan.memory.caller_bytes,
        "stack": cost.stack_bytes,
    }


def _rounded(count: int) -> int:
    """To two figures, which is as much as an estimate knows."""
    return round(count, min(2 - len(str(count)), 0))

"""What the summaries add for the tflm targets: whose sizes they are, and what a device needs."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from passes.plan import MemoryPlan
from planner.api.plan import Plan
from planner.formats.sizes import format_exact_size
from planner.targets.tflm.figures import Additions, DeviceFigures
from planner.targets.tflm.target import TflmTarget

Row = tuple[str, str]

_TO_USE = "<- the arena size to use"
_DEVICES_DIFFER = (
    "A 32-bit device needs a smaller tail, but optimised kernels add scratch and data of their own."
)


def tflm_json(plan: Plan) -> dict[str, object]:
    target, memory = _parts(plan)
    found, devices = target.source.choose(memory).footprint, target.device_figures(memory)
    return {
        "overhead_bytes": found.tail_bytes,
        "smallest_arena_bytes": found.needed_bytes,
        "devices": {cpu: asdict(each) for cpu, each in devices.items()},
        **asdict(_additions(plan)),
    }


def tflm_rows(plan: Plan) -> list[Row]:
    """They follow the arena, which is TFLM's head."""
    target, memory = _parts(plan)
    found = target.source.choose(memory).footprint
    return [
        ("runtime's own", f"{format_exact_size(found.tail_bytes)} more, in TFLM's tail"),
        ("smallest arena", f"{format_exact_size(found.needed_bytes)} on {_whose(target)}"),
        *(
            (f"  on a {cpu}", f"{format_exact_size(after)} with {each.kernels}{_slowdown(each)}")
            for cpu, each in _other_devices(plan).items()
            for after in [each.after.smallest_arena_bytes or 0]
        ),
        *_flash_rows(plan),
    ]


def comparison_rows(plan: Plan, figures: Mapping[str, Any]) -> list[Row]:
    """For an export, whose `figures` may be measured ones."""
    target, memory = _parts(plan)
    before, after = figures["before"], figures["after"]

    def row(label: str, *keys: str) -> Row:
        old, new = (sum(each[key] for key in keys) for each in (before, after))
        return _compared(label, old, new)

    smallest = before["smallest_arena_bytes"], after["smallest_arena_bytes"]
    remark = _TO_USE if target.cpu else f"{_TO_USE} on such a computer"
    if None in smallest:
        original, chosen = target.source.original, target.source.choose(memory)
        smallest = original.footprint.needed_bytes, chosen.footprint.needed_bytes
        remark = "estimated"
    rows = [
        ("figures for", _whose(target)),
        ("bytes", f"{'before':>11} {'after':>11}"),
        row("head", "head_bytes"),
        row("tail", "tail_bytes"),
        row("head + tail", "head_bytes", "tail_bytes"),
        _compared("smallest arena", smallest[0], smallest[1], remark),
    ]
    for cpu, each in _other_devices(plan).items():
        old, new = (sizes.smallest_arena_bytes or 0 for sizes in (each.before, each.after))
        rows.append(_compared(f"  on a {cpu}", old, new, f"with {each.kernels}{_slowdown(each)}"))
    return rows + (_flash_rows(plan) if figures["planned"] else [])


def device_advice(plan: Plan) -> list[str]:
    larger = [
        cpu
        for cpu, each in _other_devices(plan).items()
        if (each.after.smallest_arena_bytes or 0) > (each.before.smallest_arena_bytes or 0)
    ]
    if plan.cpu:
        return []
    if plan.target != "tflm":
        return [f"{_DEVICES_DIFFER} This file is only for firmware that has none of those."]
    warning = f"On a {' and a '.join(larger)}, this file needs more than the original. "
    return [f"{warning * bool(larger)}{_DEVICES_DIFFER} Give --cpu to plan for your device."]


def _parts(plan: Plan) -> tuple[TflmTarget, MemoryPlan]:
    assert isinstance(plan.bound_target, TflmTarget)
    return plan.bound_target, plan.memory


def _additions(plan: Plan) -> Additions:
    target, memory = _parts(plan)
    written = target.source.choose(memory).file
    return Additions.of(target.source.file, written, len(target.source.encoded(written)))


def _flash_rows(plan: Plan) -> list[Row]:
    if plan.memory.tiling is None:
        return []
    added = _additions(plan)
    code = f"about {added.added_kernel_bytes:,} of code for the added kernels"
    return [("flash", f"{added.added_file_bytes:+,} bytes in the file, and {code}")]


def _other_devices(plan: Plan) -> dict[str, DeviceFigures]:
    target, memory = _parts(plan)
    return {} if target.cpu else target.device_figures(memory)


def _whose(target: TflmTarget) -> str:
    device = f"the {target.cpu.name}" if target.cpu else "a 64-bit computer"
    return f"{device} with {target.library.name}"


def _slowdown(device: DeviceFigures) -> str:
    slowdown = device.estimated_slowdown
    return f", in an estimated {slowdown:.2f}x the time" if slowdown != 1 else ""


def _compared(label: str, old: int, new: int, remark: str = "") -> Row:
    change = f"{new / old - 1:+.0%}" if old and new != old else ""
    return label, f"{old:>11,} {new:>11,} {change:>5}  {remark}".rstrip()

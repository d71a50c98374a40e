"""What each technique saved and what other options would reach, by planning again."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ir.errors import PlannerError
from passes.plan import MemoryPlan, Space
from passes.settings import Progress, Technique
from planner.formats.options import Options
from planner.formats.sizes import format_size
from planner.report.model import Replan, Savings
from planner.targets import target_of

Planner = Callable[[Options, Progress], MemoryPlan]

_MEANINGS = {
    Technique.LIVENESS: "reusing the bytes of dead tensors",
    Technique.FUSION: "fusing operators",
    Technique.DEAD_CODE: "removing unused operators",
    Technique.CONSTANT_CHANNELS: "removing constant channels",
    Technique.REORDER: "reordering operators",
    Technique.VIEWS: "views in place of copies",
    Technique.IN_PLACE: "writing results over operands",
    Technique.CONCAT: "building parts inside their concat",
    Technique.OVERLAP: "overlapping results with operands",
    Technique.SCRATCH: "sharing scratch between steps",
    Technique.SEARCH: "searching for a tighter placement",
}
_RECORDED = (Technique.VIEWS, Technique.IN_PLACE, Technique.CONCAT, Technique.OVERLAP)


def measure_savings(
    memory: MemoryPlan, options: Options, plan_again: Planner, progress: Progress
) -> Savings:
    measurer = _Measurer(plan_again, progress)
    # Under a budget, tiling would make up for whatever is turned off, and slowly.
    untiled_options = replace(options, budget=None, memories=(), place=())
    untiled, techniques, note = memory, [], ""
    if memory.tiling or memory.memories:
        flags, meaning = "--without tiling", "running operators piece by piece"
        if memory.memories:
            flags, meaning = "no --memory", "one arena, untiled"
        row, result = measurer.replan(flags, meaning, untiled_options, memory)
        techniques.append(row)
        untiled = result or memory
        note = "Techniques other than tiling are measured on the untiled plan."
    if not untiled.tiling:
        techniques += measurer.techniques(untiled, untiled_options)
    techniques.sort(key=lambda row: -row.change_bytes)
    return Savings(tuple(techniques), tuple(measurer.options(memory, options)), note)


class _Measurer:
    def __init__(self, plan_again: Planner, progress: Progress) -> None:
        self.plan_again, self.progress = plan_again, progress

    def replan(
        self, flags: str, meaning: str, options: Options, base: MemoryPlan
    ) -> tuple[Replan, MemoryPlan | None]:
        try:
            memory = self.plan_again(options, lambda doing: self.progress(f"{flags}: {doing}"))
        except PlannerError as error:
            reason = " ".join(str(error).splitlines()[:2])
            return Replan(flags, meaning, None, note=reason), None
        notes = []
        if memory.tiling and options.budget == "min":
            notes.append(f"an estimated {memory.tiling.estimated_slowdown:.2f}x the untiled time")
        overhead = target_of(options).overhead_bytes
        if (more := overhead(memory.graph) - overhead(base.graph)) != 0:
            notes.append(f"{format_size(abs(more))} {'more' if more > 0 else 'less'} overhead")
        change = memory.arena_bytes - base.arena_bytes
        return Replan(flags, meaning, memory.arena_bytes, change, ", and ".join(notes)), memory

    def techniques(self, memory: MemoryPlan, options: Options) -> Iterator[Replan]:
        settings = options.settings()
        for technique, meaning in _MEANINGS.items():
            flags = f"--without {technique}"
            if not settings.uses(technique):
                continue
            if _may_have_helped(technique, memory, options):
                without = tuple(t for t in Technique if t is technique or t in options.without)
                yield self.replan(flags, meaning, replace(options, without=without), memory)[0]
            else:
                yield Replan(flags, meaning, memory.arena_bytes, note="not used in this plan")

    def options(self, memory: MemoryPlan, options: Options) -> Iterator[Replan]:
        if options.without:
            meaning = "turn every technique back on"
            yield self.replan("no --without", meaning, replace(options, without=()), memory)[0]
        if options.keep:
            meaning = "let the kept tensors die"
            yield self.replan("no --keep", meaning, replace(options, keep=()), memory)[0]
        if options.io == "arena":
            meaning = "leave inputs and outputs in the caller's memory"
            yield self.replan("--io caller", meaning, replace(options, io="caller"), memory)[0]
        can_tile = options.settings().uses(Technique.TILING) and not options.memories
        if options.budget == "min" or not can_tile:
            return
        smallest = replace(options, budget="min")
        row, tiled = self.replan("--budget min", "run operators piece by piece", smallest, memory)
        yield row
        if tiled and tiled.tiling and options.io == "arena" and _peak_holds_an_end(tiled):
            flags = "--budget min --io caller"
            yield self.replan(flags, "both together", replace(smallest, io="caller"), memory)[0]


def _may_have_helped(technique: Technique, memory: MemoryPlan, options: Options) -> bool:
    """False only where the plan itself shows that the technique did nothing."""
    plans = list(_with_bodies(memory))
    if technique in _RECORDED:
        return any(d.technique is technique and not d.refusal for p in plans for d in p.decisions)
    if technique is Technique.SCRATCH:
        steps = (step for plan in plans for step in plan.steps)
        return any(step.scratch is not None or step.bodies for step in steps)
    if technique is Technique.CONSTANT_CHANNELS:
        return any(t.itself.picks for plan in plans for t in plan.graph.tensors.values())
    if technique in (Technique.FUSION, Technique.DEAD_CODE):
        return not target_of(options).keeps_operators
    return True


def _with_bodies(memory: MemoryPlan) -> Iterator[MemoryPlan]:
    yield memory
    for step in memory.steps:
        for body in step.bodies:
            yield from _with_bodies(body)


def _peak_holds_an_end(memory: MemoryPlan) -> bool:
    ends = (*memory.graph.inputs, *memory.graph.outputs)
    buffers = (memory.buffer_of(tensor) for tensor in ends if not tensor.is_constant)
    return any(each.space is Space.ARENA and each.taken_at(memory.peak_step) for each in buffers)

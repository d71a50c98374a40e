"""What each technique saved and what other options would reach, by planning again."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ir.errors import PlannerError
from passes.plan import MemoryPlan, Role
from passes.settings import Progress, Technique
from planner.formats.options import Options
from planner.formats.sizes import format_size
from planner.report.ends import streamed_ends
from planner.report.figures import Planned, budget_flag, figures_of
from planner.report.model import BudgetPoint, Replan, Savings
from planner.targets import target_of

Planner = Callable[[Options, Progress], Planned]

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
_MOST_BUDGETS = 3
"""On the curve, between the untiled plan and the smallest."""
_CURVE_EFFORT = 360
"""Budgets times operators: each budget costs about as much as `--budget min`."""


def measure_savings(plan: Planned, plan_again: Planner, progress: Progress) -> Savings:
    measurer, memory = _Measurer(plan, plan_again, progress), plan.memory
    # Under a budget, tiling would make up for whatever is turned off, and slowly.
    untiled_options = _untiled(plan.options)
    untiled, techniques, note = plan, [], ""
    if memory.tiling or memory.memories:
        flags, meaning = "--without tiling", "running operators piece by piece"
        if memory.memories:
            flags, meaning = "no --memory", "one arena, untiled"
        techniques.append(measurer.replan(flags, meaning, untiled_options, plan))
        untiled = measurer.plans.get(untiled_options, plan)
        note = "Techniques other than tiling are measured on the untiled plan."
    if not untiled.memory.tiling:
        techniques += measurer.techniques(untiled, untiled_options)
    techniques.sort(key=lambda row: -row.total_change_bytes)
    return Savings(tuple(techniques), tuple(measurer.options()), note, measurer.budgets(untiled))


def _untiled(options: Options) -> Options:
    plain = replace(options, budget=None, memories=(), place=())
    return plain if plain.settings().budget is None else _without(plain, Technique.TILING)


def _without(options: Options, technique: Technique) -> Options:
    off = {technique, *options.without}
    return replace(options, without=tuple(each for each in Technique if each in off))


class _Measurer:
    def __init__(self, plan: Planned, plan_again: Planner, progress: Progress) -> None:
        self.plan, self.plan_again, self.progress = plan, plan_again, progress
        self.plans = {plan.options: plan}
        """Those that may be asked for again."""

    def replan(self, flags: str, meaning: str, options: Options, base: Planned) -> Replan:
        try:
            plan = self.plan_again(options, lambda doing: self.progress(f"{flags}: {doing}"))
        except PlannerError as error:
            reason = " ".join(str(error).splitlines()[:2])
            return Replan(flags, meaning, None, figures_of(base), reason)
        self.plans[options] = plan
        note = ", and ".join(_costs(plan, base))
        return Replan(flags, meaning, figures_of(plan), figures_of(base), note)

    def techniques(self, plan: Planned, options: Options) -> Iterator[Replan]:
        settings, figures = options.settings(), figures_of(plan)
        for technique, meaning in _MEANINGS.items():
            flags = f"--without {technique}"
            if not settings.uses(technique):
                continue
            if _may_have_helped(technique, plan.memory, options):
                without = _without(options, technique)
                yield self.replan(flags, meaning, without, plan)
                self.plans.pop(without, None)
            else:
                yield Replan(flags, meaning, figures, figures, "not used in this plan")

    def options(self) -> Iterator[Replan]:
        plan, options = self.plan, self.plan.options
        can_move_ends = options.io == "arena" and plan.bound_target.takes_caller_io
        if options.without:
            meaning = "turn every technique back on"
            yield self.replan("no --without", meaning, replace(options, without=()), plan)
        if options.keep:
            meaning = "let the kept tensors die"
            yield self.replan("no --keep", meaning, replace(options, keep=()), plan)
        if can_move_ends:
            meaning = "leave inputs and outputs in the caller's memory"
            yield self.replan("--io caller", meaning, replace(options, io="caller"), plan)
        if not options.settings().uses(Technique.TILING) or options.memories:
            return
        smallest = _smallest(options)
        if smallest != options:
            yield self.replan("--budget min", "run operators piece by piece", smallest, plan)
        tiled = self.plans.get(smallest, plan).memory
        if can_move_ends and _peak_holds_an_end(tiled):
            meaning = "take inputs and give outputs by rows, and run operators piece by piece"
            flags = "--io stream" + " --budget min" * isinstance(options.budget, int)
            yield self.replan(flags, meaning, replace(smallest, io="stream"), plan)

    def budgets(self, untiled: Planned) -> tuple[BudgetPoint, ...]:
        """Each point is the plan that its option gives."""
        options = self.plan.options
        smallest = None if options.memories else self.plans.get(_smallest(options))
        if smallest is None or not smallest.memory.tiling or untiled.memory.tiling:
            return ()
        is_forbidden = untiled.options.without != options.without
        found = {
            "--without tiling" if is_forbidden else budget_flag(untiled.options.budget): untiled
        }
        found[budget_flag("min")] = smallest
        if isinstance(options.budget, int):
            found[budget_flag(options.budget)] = self.plan
        reached, least = (figures_of(each).budgeted_bytes for each in (untiled, smallest))
        most = min(_MOST_BUDGETS, _CURVE_EFFORT // len(untiled.memory.steps))
        # A plan is often well under its budget, so each budget is spaced from the last plan.
        for left in range(most, 0, -1):
            budget = _rounded(least * (reached / max(least, 1)) ** (left / (left + 1)))
            flags, tried = budget_flag(budget), replace(options, budget=budget)
            if least < budget < reached and tried not in self.plans:
                self.replan(flags, "", tried, self.plan)
            if tried in self.plans:
                found[flags] = self.plans[tried]
                reached = figures_of(found[flags]).budgeted_bytes
        return _unbeaten([self._point(flags, plan) for flags, plan in found.items()])

    def _point(self, flags: str, plan: Planned) -> BudgetPoint:
        its = figures_of(plan)
        return BudgetPoint(flags, its.total_bytes, its.estimated_slowdown, plan is self.plan)


def _smallest(options: Options) -> Options:
    return options if options.settings().budget == "min" else replace(options, budget="min")


def _costs(plan: Planned, base: Planned) -> Iterator[str]:
    figures, before = figures_of(plan), figures_of(base)
    if plan.memory.tiling and plan.options.budget == "min":
        yield f"an estimated {figures.estimated_slowdown:.2f}x the untiled time"
    if more := figures.overhead_bytes - before.overhead_bytes:
        yield f"{format_size(abs(more))} {'more' if more > 0 else 'less'} in TFLM's tail"
    if figures.caller_bytes > before.caller_bytes:
        yield f"the caller then holds {format_size(figures.caller_bytes)}"
    if not base.memory.boundary.streams and (ends := streamed_ends(plan.memory)):
        whole = format_size(sum(each.nbytes for each in ends))
        yield f"{whole} more if the caller keeps inputs and outputs whole"


def _rounded(nbytes: float) -> int:
    """Down, to a size that is easy to type."""
    unit = 1024 if nbytes >= 16 * 1024 else 256 if nbytes >= 4096 else 16
    return int(nbytes) // unit * unit


def _unbeaten(points: list[BudgetPoint]) -> tuple[BudgetPoint, ...]:
    """From the untiled plan, which is the first, down. Of the rest, only this one may be beaten."""
    untiled, *tiled = points
    kept: list[BudgetPoint] = []
    for point in sorted(tiled, key=lambda each: (each.total_bytes, each.estimated_slowdown)):
        if point.is_this_plan or all(point.estimated_slowdown < k.estimated_slowdown for k in kept):
            kept.append(point)
    return (untiled, *reversed(kept))


def _may_have_helped(technique: Technique, memory: MemoryPlan, options: Options) -> bool:
    """False only where the plan itself shows that the technique did nothing."""
    plans = list(memory.walk())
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


def _peak_holds_an_end(memory: MemoryPlan) -> bool:
    ends = (*memory.graph.inputs, *memory.graph.outputs)
    buffers = (memory.buffer_of(tensor) for tensor in ends if not tensor.is_constant)
    return any(each.role is Role.ARENA and each.taken_at(memory.peak_step) for each in buffers)

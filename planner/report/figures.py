"""A plan as a whole: its options, its figures, and what was paid for them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol, cast

from ir.names import brief
from passes.plan import MemoryPlan, Sliding, Tiling
from passes.settings import UNCAPPED
from passes.target import Target
from planner.formats.model import Model
from planner.formats.options import Options
from planner.formats.sizes import format_size
from planner.report.ends import describe_streams, streamed_ends
from planner.report.findings import listed
from planner.report.model import Figures

if TYPE_CHECKING:
    from planner.targets.tflm.target import TflmTarget


class Planned(Protocol):
    """A `planner.Plan`, which imports this package to display itself."""

    @property
    def memory(self) -> MemoryPlan: ...
    @property
    def model(self) -> Model: ...
    @property
    def options(self) -> Options: ...
    @property
    def bound_target(self) -> Target: ...
    @property
    def arena_bytes(self) -> int: ...
    @property
    def lower_bound_bytes(self) -> int: ...
    @property
    def unshared_bytes(self) -> int: ...
    @property
    def weight_bytes(self) -> int: ...


def figures_of(plan: Planned) -> Figures:
    memory, tail, smallest = plan.memory, 0, None
    if plan.bound_target.keeps_operators:
        found = cast("TflmTarget", plan.bound_target).source.choose(memory).footprint
        tail, smallest = found.tail_bytes, found.needed_bytes
    return Figures(
        arena_bytes=plan.arena_bytes,
        lower_bound_bytes=plan.lower_bound_bytes,
        optimal=memory.optimal,
        unshared_bytes=plan.unshared_bytes,
        weight_bytes=plan.weight_bytes,
        state_bytes=memory.state_bytes,
        overhead_bytes=tail,
        smallest_arena_bytes=smallest,
        caller_bytes=memory.caller_bytes,
        estimated_slowdown=memory.tiling.estimated_slowdown if memory.tiling else 1.0,
    )


def costs_of(memory: MemoryPlan, figures: Figures) -> Iterator[str]:
    if memory.tiling:
        yield _tiling_cost(memory.tiling, figures)
    if memory.sliding:
        yield _sliding_cost(memory.sliding, figures)
    if ends := streamed_ends(memory):
        pieces = listed(list(map(str, ends)))
        yield f"Streamed: {pieces}. The caller holds {describe_streams(ends)}."
    if figures.caller_bytes:
        yield (
            f"The inputs and outputs take {format_size(figures.caller_bytes)} of the caller's "
            f"memory, so a run needs {format_size(figures.total_bytes)} in all."
        )
    if (added := figures.arena_bytes - memory.arena_bytes) > 0:
        yield (
            f"TFLM's head is {format_size(added)} larger than the map, because TFLM itself places "
            "some buffers, such as its kernels' scratch."
        )


def _tiling_cost(tiling: Tiling, figures: Figures) -> str:
    more = f"{tiling.extra_share:.1%}" if tiling.extra_multiply_accumulates else "no"
    sizes = f"{format_size(tiling.untiled_bytes)} to {format_size(figures.budgeted_bytes)}"
    what = "smallest arena" if figures.smallest_arena_bytes else "arena"
    return (
        f"Tiling takes the {what} from {sizes}. It costs {more} more multiply-accumulates, and an "
        f"estimated {tiling.estimated_slowdown:.2f}x the untiled time."
    )


def _sliding_cost(sliding: Sliding, figures: Figures) -> str:
    hops = ", ".join(f"{each.hop:,} of {brief(each.input)}" for each in sliding.slides)
    return (
        f"A run takes only new positions ({hops}), and does {sliding.multiply_accumulates:,} of "
        f"the window's {sliding.window_multiply_accumulates:,} multiply-accumulates. For that, "
        f"{format_size(figures.state_bytes or 0)} are kept as state."
    )


def flags_of(options: Options) -> Iterator[str]:
    yield f"--target {options.target}"
    if options.cpu:
        yield f"--cpu {options.cpu}"
    for name, text in options.dim_texts.items():
        yield f"--dim {name}={text}"
    if options.budget is not None:
        yield budget_flag(options.budget)
    yield from (f"--memory {name}={_as_typed(size)}" for name, size in options.memories)
    yield from (f"--place {name}={memory}" for name, memory in options.place)
    if options.max_recompute != Options().max_recompute:
        yield f"--max-recompute {options.max_recompute * 100:g}%"
    if options.max_slowdown is not None:
        is_lifted = options.max_slowdown == UNCAPPED
        yield f"--max-slowdown {'none' if is_lifted else format(options.max_slowdown, 'g')}"
    if options.io != Options().io:
        yield f"--io {options.io}"
    if options.quantised_io:
        yield "--quantised-io"
    yield from (f"--keep {name}" for name in options.keep)
    yield from (f"--state {current}={following}" for current, following in options.state)
    yield from (
        f"--slide {name}{'=' * bool(name)}{axis}:{hop}" for name, axis, hop in options.slide
    )
    if options.signature:
        yield f"--signature {options.signature}"
    yield from (f"--without {technique}" for technique in options.without)


def budget_flag(budget: int | str | None) -> str:
    return "no --budget" if budget is None else f"--budget {_as_typed(budget)}"


def _as_typed(size: int | str) -> str:
    return f"{size // 1024}KiB" if isinstance(size, int) and size and not size % 1024 else str(size)

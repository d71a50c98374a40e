"""What a report says, as plain data. Entries, blocks and steps refer to each other by index."""

from bisect import bisect_right
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from passes.plan import Role
from passes.settings import Technique


class Kind(StrEnum):
    """How an entry came by its bytes, which decides its colour."""

    TENSOR = "tensor"
    BOUNDARY = "boundary"
    VIEW = "view"
    IN_PLACE = "in-place"
    CONCAT = "concat"
    RING = "ring"
    SCRATCH = "scratch"
    BODY = "sub-graph"
    STATE = "state"
    BUFFER = "buffer"


class Run(NamedTuple):
    """Bytes `[start, stop)` during steps `[lower, upper)`. Runs in a row make a staircase.

    Like every offset here, they count from the start of their own memory.
    """

    lower: int
    upper: int
    start: int
    stop: int

    def shifted(self, nbytes: int) -> "Run":
        return Run(self.lower, self.upper, self.start + nbytes, self.stop + nbytes)


class Relation(StrEnum):
    """What an entry is of the source model's tensor. The words go before that one's name."""

    ITSELF = ""
    PIECE = "a piece of"
    CHANNELS = "the channels that vary of"
    PERMUTED = "another order of the axes of"
    COPY = "the values of"


@dataclass(frozen=True, slots=True)
class Entry:
    """A tensor, a scratch, or a row of a lifetimes file."""

    name: str
    kind: Kind
    block: int
    nbytes: int
    offset: int | None
    """None outside the arena and the state, and where a bounded dimension moves it."""
    lower: int
    upper: int
    runs: tuple[Run, ...]
    """What it takes of its block, when."""
    alias: str = ""
    """A briefer name, if its own is too long to read."""
    keeper: str = ""
    """Why it lives as long as it does."""
    dtype: str = ""
    shape: tuple[int | str, ...] = ()
    """A bounded dimension is spelled as text."""
    strides: tuple[int | str, ...] = ()
    """In bytes. Empty if it is contiguous."""
    source: str = ""
    """Its name in the source model. Empty if the planner made it."""
    source_index: int | None = None
    relation: Relation = Relation.ITSELF
    unshared: str = ""
    """Why it took no operand's bytes, if that was never so much as tried."""
    producer: int | None = None
    readers: tuple[int, ...] = ()
    lane: int | None = None
    """Its row in the graph's drawing. Only tensors have one."""
    face: Run | None = None
    """Where its name goes, if that is not its first run: later entries cover earlier ones."""

    @property
    def label(self) -> str:
        return self.alias or self.name

    @property
    def is_temporary(self) -> bool:
        return self.kind in (Kind.SCRATCH, Kind.BODY)

    @property
    def type(self) -> str:
        return self.dtype and f"{self.dtype} [{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True, slots=True)
class Block:
    """A buffer: bytes that were placed as one, and that its entries share."""

    role: Role
    runs: tuple[Run, ...]
    """Empty outside the arena and the state."""
    holders: tuple[tuple[int, int], ...]
    """From each of these steps on, the entry that will keep it alive the longest."""
    spare_bytes: int = 0
    memory: int = 0
    """In the arena, which of the chart's `maps` it is on."""
    traffic_bytes: int | None = None
    reason: str = ""
    """Why it is in that memory. This and the traffic are given only if the user named memories."""


@dataclass(frozen=True, slots=True)
class Memory:
    """What one map shows: bytes `[start, stop)` of a memory or, with no name, of the arena."""

    name: str
    start: int
    stop: int
    capacity_bytes: int | None = None
    """None in a sub-graph, which has only a part of the memory."""
    traffic_bytes: int = 0
    state_bytes: int = 0

    @property
    def room_bytes(self) -> int | None:
        """What the state leaves for the arena."""
        return None if self.capacity_bytes is None else self.capacity_bytes - self.state_bytes

    @property
    def top(self) -> int:
        """The map shows what is left unused, unless that would dwarf the rest."""
        room = self.room_bytes
        return room if room is not None and room <= 2 * self.stop else self.stop


class Use(StrEnum):
    """What a step does with a block that is live."""

    WRITTEN = "written"
    READ = "read"
    SCRATCH = "scratch"
    WAITING = "waiting"


@dataclass(frozen=True, slots=True)
class Operation:
    op: str
    name: str
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    uses: tuple[tuple[int, Use], ...]
    """By block. Any other that is live is waiting."""
    skipped: bool = False
    bodies: tuple[int, ...] = ()
    """The charts of its sub-graphs."""
    note: str = ""
    """In a loop, when it runs."""

    @property
    def label(self) -> str:
        return f"{self.op} {self.name}".rstrip()


@dataclass(frozen=True, slots=True)
class Share:
    """At `step`, one tensor was given the bytes of another, or was refused them."""

    technique: str
    step: int
    entry: int | None
    other: int | None
    """Either is None if it is a constant."""
    sentence: str
    refusal: str | None = None
    overlapped: Run | None = None

    @property
    def is_made(self) -> bool:
        """An overlap that was allowed may still have been of no use to placement."""
        return not self.refusal and (self.technique != Technique.OVERLAP or bool(self.overlapped))


@dataclass(frozen=True, slots=True)
class TiledSpan:
    lower: int
    upper: int
    count: int
    unit: str
    """It is unrolled into "pieces", or a loop of "trips"."""
    sentence: str


class Live(NamedTuple):
    """One row of the table of what is live at a step."""

    entry: Entry
    offset: int
    nbytes: int
    """Of the entry's whole block, without spare scratch."""
    use: Use | None

    @property
    def label(self) -> str:
        """It says so if the buffer's numbers are not those of the tensor that keeps it alive."""
        entry = self.entry
        if (self.offset, self.nbytes) == (entry.offset, entry.nbytes):
            return entry.label
        return f"{'part' if self.nbytes < entry.nbytes else 'buffer'} of {entry.label}"


@dataclass(frozen=True)
class Chart:
    """One arena over time: the model's, or a sub-graph's."""

    name: str
    arena_bytes: int
    state_bytes: int
    lower: int
    upper: int
    curve: tuple[tuple[int, int], ...]
    """From each of these steps on, the bytes that are needed."""
    peak_step: int
    entries: tuple[Entry, ...]
    blocks: tuple[Block, ...]
    operations: tuple[Operation, ...] = ()
    """One a step, or none for a lifetimes file."""
    shares: tuple[Share, ...] = ()
    tiles: tuple[TiledSpan, ...] = ()
    memories: tuple[Memory, ...] = ()
    """Those that the user named, fastest first."""
    trips: int = 0
    """If it is the body of a loop. The chart then shows one trip."""

    @property
    def maps(self) -> tuple[Memory, ...]:
        return self.memories or (Memory("", 0, self.arena_bytes),)

    @property
    def shown_maps(self) -> list[int]:
        """Those that hold anything, and at least one."""
        return [index for index, each in enumerate(self.maps) if each.stop > each.start] or [0]

    def memory_of(self, entry: Entry) -> str:
        """The name that the user gave it, if any."""
        block = self.blocks[entry.block]
        if block.role is Role.STATE:
            return next((each.name for each in self.memories if each.state_bytes), "")
        return self.maps[block.memory].name if block.role is Role.ARENA else ""

    def is_on_map(self, entry: Entry, memory: int) -> bool:
        block = self.blocks[entry.block]
        return block.role is Role.ARENA and block.memory == memory

    @cached_property
    def peak(self) -> list[Live]:
        return self.live_at(self.peak_step)

    @property
    def peak_bytes(self) -> int:
        return self.needed_at(self.peak_step)

    def needed_at(self, step: int) -> int:
        return _value_at(self.curve, step)

    def describe_step(self, step: int) -> str:
        if step < len(self.operations) and self.operations:
            return f"step {step:,} ({self.operations[step].label})"
        return f"step {step:,}"

    def live_at(self, step: int) -> list[Live]:
        """The arena's blocks, largest first, each named after the entry that keeps it alive."""
        uses, rows = dict(self.operations[step].uses if self.operations else ()), []
        idle = Use.WAITING if self.operations else None
        for index, block in enumerate(self.blocks):
            for run in block.runs if block.role is Role.ARENA else ():
                if run.lower <= step < run.upper:
                    holder = self.entries[_value_at(block.holders, step)]
                    nbytes = run.stop - run.start - block.spare_bytes
                    rows.append(Live(holder, run.start, nbytes, uses.get(index, idle)))
        return sorted(rows, key=lambda row: -row.nbytes)

    def needed_runs(self, entry: Entry) -> tuple[Run, ...]:
        """The shape of the entry's whole block, without spare scratch."""
        return entry.runs if entry.is_temporary else self.blocks[entry.block].runs

    def sharers_of(self, entry: Entry) -> list[Entry]:
        return [each for each in self.entries if each.block == entry.block and each is not entry]

    def shares_of(self, entry: int) -> list[Share]:
        return [share for share in self.shares if entry in (share.entry, share.other)]


@dataclass(frozen=True, slots=True)
class Figures:
    """A lifetimes file has no weights or state, so those are None."""

    arena_bytes: int
    lower_bound_bytes: int
    optimal: bool
    unshared_bytes: int
    weight_bytes: int | None = None
    state_bytes: int | None = None
    overhead_bytes: int = 0
    """What the target's runtime keeps beside the planned buffers: TFLM's tail."""
    smallest_arena_bytes: int | None = None
    """For TFLM, which may need more than its head and tail while it starts."""
    caller_bytes: int = 0
    """The inputs and outputs that the caller must hold."""
    estimated_slowdown: float = 1.0

    @property
    def budgeted_bytes(self) -> int:
        return self.smallest_arena_bytes or self.arena_bytes

    @property
    def total_bytes(self) -> int:
        """All that a run needs, wherever it is, but for the weights and the stack."""
        return self.smallest_arena_bytes or (
            self.arena_bytes + (self.state_bytes or 0) + self.caller_bytes
        )


@dataclass(frozen=True, slots=True)
class Replan:
    """The same model, planned again with `flags`."""

    flags: str
    meaning: str
    figures: Figures | None
    """None if it was refused."""
    base: Figures
    """Of the plan that it is compared with."""
    note: str = ""

    @property
    def arena_bytes(self) -> int | None:
        return self.figures.arena_bytes if self.figures else None

    @property
    def change_bytes(self) -> int:
        return (self.figures or self.base).arena_bytes - self.base.arena_bytes

    @property
    def total_change_bytes(self) -> int:
        return (self.figures or self.base).total_bytes - self.base.total_bytes


@dataclass(frozen=True, slots=True)
class BudgetPoint:
    """A real plan, on the curve of memory against time."""

    flags: str
    total_bytes: int
    estimated_slowdown: float
    is_this_plan: bool


@dataclass(frozen=True)
class Savings:
    techniques: tuple[Replan, ...]
    """Each with one technique off."""
    options: tuple[Replan, ...]
    """Each with an option that may need less."""
    note: str = ""
    budgets: tuple[BudgetPoint, ...] = ()
    """From the largest plan to the smallest. Empty if tiling gains nothing."""

    @property
    def has_totals(self) -> bool:
        """Whether some plan needs more than its arena."""
        plans = (row.figures for row in (*self.used, *self.options))
        return any(each.total_bytes != each.arena_bytes for each in plans if each)

    @property
    def used(self) -> list[Replan]:
        """The techniques that made a difference, or without which there is no plan."""
        return [row for row in self.techniques if row.total_change_bytes or row.figures is None]

    @property
    def summary(self) -> str:
        idle = [row.flags.split()[-1] for row in self.techniques if row not in self.used]
        return f"{self.note} No change without: {', '.join(idle)}.".lstrip() if idle else self.note


@dataclass(frozen=True)
class Report:
    title: str
    flags: tuple[str, ...]
    """The options that the plan was made with, as they are typed."""
    figures: Figures
    charts: tuple[Chart, ...]
    savings: Savings | None = None
    warning: str = ""
    costs: tuple[str, ...] = ()
    """What was paid for the arena's size, in time or in other memory."""

    @property
    def main(self) -> Chart:
        return self.charts[0]

    @property
    def has_graph(self) -> bool:
        """False for a lifetimes file."""
        return self.figures.weight_bytes is not None


def _value_at(changes: tuple[tuple[int, int], ...], step: int) -> int:
    index = bisect_right(changes, step, key=lambda change: change[0])
    return changes[max(index - 1, 0)][1] if changes else 0

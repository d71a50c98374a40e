"""What a report says, as plain data. Entries, blocks and steps refer to each other by index."""

from bisect import bisect_right
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from passes.plan import Space
from passes.settings import Technique


class Kind(StrEnum):
    """How an entry came by its bytes, which decides its colour."""

    TENSOR = "tensor"
    BOUNDARY = "boundary"
    VIEW = "view"
    IN_PLACE = "in-place"
    CONCAT = "concat"
    SCRATCH = "scratch"
    BODY = "sub-graph"
    STATE = "state"
    BUFFER = "buffer"


class Run(NamedTuple):
    """Bytes `[start, stop)` during steps `[lower, upper)`. Runs in a row make a staircase."""

    lower: int
    upper: int
    start: int
    stop: int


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

    space: Space
    runs: tuple[Run, ...]
    """Empty outside the arena and the state."""
    holders: tuple[tuple[int, int], ...]
    """From each of these steps on, the entry that will keep it alive the longest."""
    spare_bytes: int = 0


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
    pieces: int
    sentence: str


class Live(NamedTuple):
    """One row of the table of what is live at a step."""

    entry: Entry
    offset: int
    nbytes: int
    """Of the entry's whole block, without spare scratch."""
    use: Use | None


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
            for run in block.runs if block.space is Space.ARENA else ():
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
    """What the target's runtime keeps beside the planned buffers."""


@dataclass(frozen=True, slots=True)
class Replan:
    """The same model, planned again with `flags`."""

    flags: str
    meaning: str
    arena_bytes: int | None
    """None if it was refused."""
    change_bytes: int = 0
    """The re-plan's arena less that of the plan that it is compared with."""
    note: str = ""


@dataclass(frozen=True)
class Savings:
    techniques: tuple[Replan, ...]
    """Each with one technique off."""
    options: tuple[Replan, ...]
    """Each with an option that may need less."""
    note: str = ""

    @property
    def used(self) -> list[Replan]:
        """The techniques that made a difference, or without which there is no plan."""
        return [row for row in self.techniques if row.change_bytes or row.arena_bytes is None]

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

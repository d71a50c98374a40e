"""The options of a compile, as a plan keeps and saves them."""

from dataclasses import dataclass
from typing import Literal

from ir.dims import Dim, multiple
from ir.errors import InputError
from passes.settings import Boundary, Progress, Settings, Technique, silent
from planner.formats.dim_formulas import names_in, value_of

Io = Literal["arena", "caller", "stream"]


@dataclass(frozen=True)
class Options:
    target: str = "numpy"
    dims: tuple[tuple[str, int, int], ...] = ()
    """Each named dimension with its inclusive bounds."""
    budget: int | Literal["min"] | None = None
    io: Io = "arena"
    keep: tuple[str, ...] = ()
    without: tuple[Technique, ...] = ()
    state: tuple[tuple[str, str], ...] = ()
    """Each input that becomes state, with the output that is its next value."""
    max_recompute: float = Settings.max_recompute
    cpu: str | None = None
    signature: str | None = None
    slide: tuple[tuple[str, int, int], ...] = ()
    """Each input that is a window, with its axis and its hop. No name stands for the only input."""
    memories: tuple[tuple[str, int], ...] = ()
    """Each with its size, fastest first."""
    place: tuple[tuple[str, str], ...] = ()
    """Tensors, or `state`, each with the memory that must hold it."""
    fix: tuple[tuple[str, str], ...] = ()
    """Each input that becomes a constant, with its value as JSON."""
    dim_steps: tuple[tuple[str, int], ...] = ()
    """Those of `dims` that are multiples of a number."""
    dim_formulas: tuple[tuple[str, str], ...] = ()
    """The named dimensions that follow from `dims`."""
    max_slowdown: float | None = None
    quantised_io: bool = False

    @property
    def dim_values(self) -> dict[str, Dim]:
        steps = dict(self.dim_steps)
        own = {name: multiple(name, low, high, steps.get(name, 1)) for name, low, high in self.dims}
        derived = {}
        for name, formula in self.dim_formulas:
            if (value := value_of(formula, own)) is None:
                unknown = next(each for each in names_in(formula) if each not in own)
                raise InputError(
                    f"dimension {name} is {formula!r}, but {unknown!r} has no size or bounds. Give "
                    "a size N, bounds LO..HI or LO..HI:STEP, or a formula of other dimensions."
                )
            derived[name] = value
        return own | derived

    @property
    def dim_texts(self) -> dict[str, str]:
        """As `--dim` takes them."""
        steps = {name: f":{step}" for name, step in self.dim_steps}
        return dict(self.dim_formulas) | {
            name: f"{low}..{high}{steps.get(name, '')}" if low < high else str(low)
            for name, low, high in self.dims
        }

    def settings(self, progress: Progress | None = None) -> Settings:
        if progress is not None and not callable(progress):
            raise InputError(f"progress is {progress!r}. Give a function, such as print.")
        is_caller, streams = self.io != "arena", self.io == "stream"
        return Settings(
            Boundary(is_caller, is_caller, streams),
            frozenset(self.without),
            # Only tiling takes the ends in pieces, so a stream is never left untiled by default.
            "min" if streams and self.budget is None and not self.memories else self.budget,
            self.max_recompute,
            max_slowdown=self.max_slowdown,
            progress=progress or silent,
        )

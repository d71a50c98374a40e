"""The options of a compile, as a plan keeps and saves them."""

from dataclasses import dataclass
from typing import Literal

from ir.dims import Dim, symbol
from ir.errors import InputError
from passes.settings import Boundary, Progress, Settings, Technique


@dataclass(frozen=True)
class Options:
    target: str = "numpy"
    dims: tuple[tuple[str, int, int], ...] = ()
    """Each named dimension with its inclusive bounds."""
    budget: int | Literal["min"] | None = None
    io: Literal["arena", "caller"] = "arena"
    keep: tuple[str, ...] = ()
    without: tuple[Technique, ...] = ()
    state: tuple[tuple[str, str], ...] = ()
    """Each input that becomes state, with the output that is its next value."""
    max_recompute: float = Settings.max_recompute
    cpu: str | None = None
    signature: str | None = None
    memories: tuple[tuple[str, int], ...] = ()
    """Each with its size, fastest first."""
    place: tuple[tuple[str, str], ...] = ()
    """Tensors, or `state`, each with the memory that must hold it."""
    fix: tuple[tuple[str, str], ...] = ()
    """Each input that becomes a constant, with its value as JSON."""

    @property
    def dim_values(self) -> dict[str, Dim]:
        return {name: symbol(name, low, high) for name, low, high in self.dims}

    def settings(self, progress: Progress | None = None) -> Settings:
        if progress is not None and not callable(progress):
            raise InputError(f"progress is {progress!r}. Give a function, such as print.")
        is_caller = self.io == "caller"
        return Settings(
            Boundary(is_caller, is_caller),
            frozenset(self.without),
            self.budget,
            self.max_recompute,
            progress=progress or Settings().progress,
        )

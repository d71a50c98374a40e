"""The options of a compile, checked once and kept with the plan."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, TypedDict

from ir.dims import Dim, symbol
from ir.errors import InputError
from passes.settings import Progress, Settings, Technique
from passes.target import Boundary
from planner.sizes import parse_size


class Changes(TypedDict, total=False):
    """Options as users give them. None, or leaving one out, keeps its present value."""

    target: str | None
    dims: Mapping[str, int | tuple[int, int]] | None
    budget: int | str | None
    io: str | None
    keep: Iterable[str] | None
    without: Iterable[str] | None
    state: Mapping[str, str] | None
    max_recompute: float | None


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

    def changed(self, changes: Changes) -> "Options":
        dims, budget, keep = changes.get("dims"), changes.get("budget"), changes.get("keep")
        target, without, state = changes.get("target"), changes.get("without"), changes.get("state")
        io, recompute = changes.get("io"), changes.get("max_recompute")
        return Options(
            target=self.target if target is None else _target(target),
            dims=self.dims if dims is None else _dims(self.dims, dims),
            budget=self.budget if budget is None else _budget(budget),
            io=self.io if io is None else _io(io),
            keep=self.keep if keep is None else _names(keep),
            without=self.without if without is None else _techniques(without),
            state=self.state if state is None else _states(state),
            max_recompute=self.max_recompute if recompute is None else _share(recompute),
        )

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
            progress or Settings().progress,
        )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of the known names, with a leading space; or nothing."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=3)
    close = close or [each for each in names if name.lower() in each.lower()][:3]
    return f" Did you mean {' or '.join(close)}?" if close else ""


def _mapping(option: str, given: object) -> Mapping[str, str]:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise InputError(f"{option} is {given!r}. Give a dict whose keys are names.")
    return given


def _target(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f"the target is {given!r}. Give its name, such as 'numpy' or 'c'.")
    return given


def _states(given: object) -> tuple[tuple[str, str], ...]:
    pairs = _mapping("state", given)
    if not all(isinstance(output, str) for output in pairs.values()):
        raise InputError(f"state is {given!r}. Give each input the name of one output.")
    return tuple(pairs.items())


def _dims(
    present: tuple[tuple[str, int, int], ...], given: Mapping[str, int | tuple[int, int]]
) -> tuple[tuple[str, int, int], ...]:
    merged = {name: (low, high) for name, low, high in present}
    for name in _mapping("dims", given):
        value = given[name]
        pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
        if len(pair) != 2 or not all(isinstance(each, Integral) for each in pair):
            raise InputError(f"dimension {name} is {value!r}. Give a whole number, or (low, high).")
        merged[name] = (int(pair[0]), int(pair[1]))
        symbol(name, *merged[name])
    return tuple((name, *merged[name]) for name in sorted(merged))


def _budget(given: object) -> int | Literal["min"]:
    if isinstance(given, str):
        return "min" if given.strip().lower() == "min" else parse_size(given)
    if not isinstance(given, Integral) or isinstance(given, bool) or int(given) < 0:
        raise InputError(f"the budget is {given!r}. Give bytes, a size such as '256KiB', or 'min'.")
    return int(given)


def _io(given: str) -> Literal["arena", "caller"]:
    if not isinstance(given, str) or given not in ("arena", "caller"):
        raise InputError(f"io is {given!r}. Use 'arena' or 'caller'.")
    return "caller" if given == "caller" else "arena"


def _names(given: Iterable[str]) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{given!r} is not a list of names. Give each as a string.")
    return tuple(dict.fromkeys(names))


def _techniques(given: Iterable[str]) -> tuple[Technique, ...]:
    names = {name.strip().lower().replace("_", "-") for name in _names(given)}
    for name in sorted(names - set(Technique)):
        raise InputError(f"unknown technique {name!r}. Use one of: {', '.join(Technique)}.")
    return tuple(technique for technique in Technique if technique in names)


def _share(given: object) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) <= 1000:
        raise InputError(f"max_recompute is {given!r}. Give a share, such as 0.25 for 25% more.")
    return float(given)

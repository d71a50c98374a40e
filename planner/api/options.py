"""Checking the options that users give to a compile."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, get_args

import numpy as np
from numpy.typing import ArrayLike

from ir.dims import bounds as bounds_of
from ir.dims import multiple
from ir.errors import InputError
from passes.settings import UNCAPPED, Technique
from planner.formats.options import Io, Options
from planner.formats.sizes import parse_size
from planner.targets.shared.cpus import find_cpu

GivenDim = int | tuple[int, int] | tuple[int, int, int] | str


class Changes(TypedDict, total=False):
    """Options as users give them. None, or leaving one out, keeps its present value."""

    target: str | None
    dims: Mapping[str, GivenDim] | None
    budget: int | str | None
    io: str | None
    keep: Iterable[str] | None
    without: Iterable[str] | None
    state: Mapping[str, str] | None
    max_recompute: float | None
    max_slowdown: float | None
    cpu: str | None
    memories: Mapping[str, int | str] | None
    place: Mapping[str, str] | None
    signature: str | None
    slide: Mapping[str, tuple[int, int]] | tuple[int, int] | None
    fix: Mapping[str, ArrayLike] | None
    quantised_io: bool | None


def changed(options: Options, changes: Changes) -> Options:
    readers: dict[str, Callable[[Any], Any]] = {
        "target": _target,
        "budget": _budget,
        "io": _io,
        "keep": _names,
        "without": _techniques,
        "state": _states,
        "max_recompute": _share,
        "max_slowdown": _slowdown,
        "cpu": _cpu,
        "memories": _memories,
        "place": _places,
        "quantised_io": _quantised_io,
        "signature": _signature,
        "slide": _slides,
        "fix": partial(_fixed, options.fix),
    }
    given = {
        name: readers[name](v) for name, v in changes.items() if v is not None and name != "dims"
    }
    if (dims := changes.get("dims")) is not None:
        options = _with_dims(options, dims)
    if given.get("target") == "numpy":
        options = replace(options, cpu=None)
    if given.get("memories") and "budget" in given:
        raise InputError(
            "--budget is for one arena, and each --memory has its own size. Leave out --budget."
        )
    # Each takes the place of the other, when a plan is planned again.
    if given.get("memories"):
        options = replace(options, budget=None)
    elif "budget" in given or "memories" in given:
        options = replace(options, memories=(), place=())
    return replace(options, **given)


def _mapping(option: str, given: object) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise InputError(f"{option} is {given!r}. Give a dict whose keys are names.")
    return given


def _target(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f"the target is {given!r}. Give its name, such as 'numpy' or 'c'.")
    return given


def _cpu(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f"the CPU is {given!r}. Give its name, such as 'cortex-m4'.")
    return find_cpu(given).name


def _quantised_io(given: object) -> bool:
    if not isinstance(given, bool):
        raise InputError(f"quantised_io is {given!r}. Give True or False.")
    return given


def _signature(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f"the signature is {given!r}. Give its name, such as 'serving_default'.")
    return given


def _fixed(present: tuple[tuple[str, str], ...], given: object) -> tuple[tuple[str, str], ...]:
    merged = dict(present)
    for name, value in _mapping("fix", given).items():
        try:
            array = np.asarray(value)
        except (ValueError, TypeError):
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise InputError(f"input {name} is fixed to {value!r:.40}. Give a number or an array.")
        text = json.dumps(array.tolist())
        if json.loads(merged.setdefault(name, text)) != json.loads(text) and merged[name] != text:
            raise InputError(
                f"the plan has {name} fixed already. To change it, start from the original model."
            )
    return tuple(merged.items())


def _slides(given: object) -> tuple[tuple[str, int, int], ...]:
    slides = []
    for name, pair in _mapping("slide", {"": given} if isinstance(given, tuple) else given).items():
        numbers: list[Any] = list(pair) if isinstance(pair, tuple | list) else []
        if len(numbers) != 2 or not all(isinstance(each, Integral) for each in numbers):
            raise InputError(f"slide is {given!r}. Give each input its (axis, hop).")
        slides.append((name, int(numbers[0]), int(numbers[1])))
    return tuple(slides)


def _states(given: object) -> tuple[tuple[str, str], ...]:
    pairs = _mapping("state", given)
    if not all(isinstance(output, str) for output in pairs.values()):
        raise InputError(f"state is {given!r}. Give each input the name of one output.")
    return tuple(pairs.items())


def _with_dims(options: Options, given: Mapping[str, GivenDim]) -> Options:
    bounds = {name: (low, high) for name, low, high in options.dims}
    steps, formulas = dict(options.dim_steps), dict(options.dim_formulas)
    for name in _mapping("dims", given):
        value = given[name]
        for earlier in (bounds, steps, formulas):
            earlier.pop(name, None)
        if isinstance(value, str):
            formulas[name] = value.strip()
            continue
        numbers = tuple(value) if isinstance(value, tuple | list) else (value, value)
        if len(numbers) not in (2, 3) or not all(isinstance(each, Integral) for each in numbers):
            raise InputError(
                f"dimension {name} is {value!r}. Give a whole number, (low, high), "
                "(low, high, step), or a formula of other dimensions."
            )
        low, high, step, *_ = (*map(int, numbers), 1)
        bounds[name] = bounds_of(multiple(name, low, high, step))
        steps |= {name: step} if step > 1 else {}
    return replace(
        options,
        dims=tuple((name, *bounds[name]) for name in sorted(bounds)),
        dim_steps=tuple(sorted(steps.items())),
        dim_formulas=tuple(sorted(formulas.items())),
    )


def _memories(given: object) -> tuple[tuple[str, int], ...]:
    sizes = []
    for name, size in _mapping("memories", given).items():
        is_count = isinstance(size, Integral) and not isinstance(size, bool) and int(size) >= 0
        if not name.strip() or not (is_count or isinstance(size, str)):
            raise InputError(
                f"memory {name!r} is {size!r}. Give it a name, and bytes or a size such as '64KiB'."
            )
        sizes.append((name, int(size) if is_count else parse_size(size)))
    return tuple(sizes)


def _places(given: object) -> tuple[tuple[str, str], ...]:
    pairs = _mapping("place", given)
    if not all(isinstance(memory, str) for memory in pairs.values()):
        raise InputError(f"place is {given!r}. Give each tensor the name of one memory.")
    return tuple(pairs.items())


def _budget(given: object) -> int | Literal["min"]:
    if isinstance(given, str):
        return "min" if given.strip().lower() == "min" else parse_size(given)
    if not isinstance(given, Integral) or isinstance(given, bool) or int(given) < 0:
        raise InputError(f"the budget is {given!r}. Give bytes, a size such as '256KiB', or 'min'.")
    return int(given)


def _io(given: Io) -> Io:
    if not isinstance(given, str) or given not in get_args(Io):
        raise InputError(f"io is {given!r}. Use 'arena' or 'caller', or 'stream' for row by row.")
    return given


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


def _slowdown(given: object) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not float(given) >= 1:
        raise InputError(
            f"max_slowdown is {given!r}. Give a factor of 1 or more, or math.inf for no cap."
        )
    return min(float(given), UNCAPPED)


def _share(given: object) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) <= 1000:
        raise InputError(f"max_recompute is {given!r}. Give a share, such as 0.25 for 25% more.")
    return float(given)

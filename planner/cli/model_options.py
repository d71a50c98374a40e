"""The options that apply wherever a model is given, declared once for every subcommand."""

import contextlib
import functools
import inspect
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ir.errors import InputError
from planner.cli.output import progress

if TYPE_CHECKING:
    from planner.api.options import GivenDim
    from planner.api.plan import Plan

Source = Annotated[
    Path,
    typer.Argument(metavar="SOURCE", help="A model (ONNX, TFLite, .pt2 or text), or a saved plan."),
]


def _option(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, show_default=False)


@dataclass(frozen=True)
class ModelOptions:
    target: Annotated[
        str | None, _option("--target", "NAME", "numpy (default), c, tflm or tflm-reference.")
    ] = None
    cpu: Annotated[
        str | None, _option("--cpu", "NAME", "The processor, such as cortex-m4, for c and tflm.")
    ] = None
    signature: Annotated[
        str | None, _option("--signature", "NAME", "Which entry point of a TFLite file to plan.")
    ] = None
    dim: Annotated[
        list[str] | None,
        _option(
            "--dim",
            "NAME=N|LO..HI",
            "Fix or bound a named dimension; also LO..HI:STEP, or A+B. Repeatable.",
        ),
    ] = None
    fix: Annotated[
        list[str] | None,
        _option("--fix", "INPUT=VALUE", "Make an input a constant: 16000, true, 1,2. Repeatable."),
    ] = None
    budget: Annotated[
        str | None,
        _option("--budget", "SIZE|min", "Tile to fit this size, or to be as small as possible."),
    ] = None
    memory: Annotated[
        list[str] | None,
        _option("--memory", "NAME=SIZE", "Spread the arena over these, fastest first. Repeatable."),
    ] = None
    place: Annotated[
        list[str] | None,
        _option("--place", "TENSOR=MEMORY", "Where an input, an output or state goes. Repeatable."),
    ] = None
    max_slowdown: Annotated[
        str | None,
        _option("--max-slowdown", "FACTOR|none", "How much slower tiling may make a run."),
    ] = None
    max_recompute: Annotated[
        str | None,
        _option("--max-recompute", "PERCENT", "Extra multiply-accumulates for tiling (25%)."),
    ] = None
    io: Annotated[
        str | None,
        _option("--io", "arena|caller|stream", "Where inputs and outputs live (default: arena)."),
    ] = None
    quantised_io: Annotated[
        bool,
        typer.Option("--quantised-io", help="Take and give a quantised model's own integers."),
    ] = False
    keep: Annotated[
        list[str] | None,
        _option("--keep", "TENSOR", "Keep this tensor readable after a run. Repeatable."),
    ] = None
    state: Annotated[
        list[str] | None,
        _option(
            "--state",
            "INPUT=OUTPUT",
            "This output is the next run's input. * matches any text. Repeatable.",
        ),
    ] = None
    slide: Annotated[
        list[str] | None,
        _option("--slide", "[INPUT=]AXIS:HOP", "The input is a window; a run takes what is new."),
    ] = None
    without: Annotated[
        list[str] | None,
        _option("--without", "TECHNIQUE", "Turn off a technique, such as reuse. Repeatable."),
    ] = None


def takes_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `ModelOptions` in place of the command's `options` parameter."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    shared = list(inspect.signature(ModelOptions).parameters.values())

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        options = ModelOptions(**{each.name: arguments.pop(each.name) for each in shared})
        command(options=options, **arguments)

    parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in own + shared]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def plan_of(source: Path, options: ModelOptions) -> "Plan":
    """A saved plan as it is, unless options ask for another; a model compiled."""
    from planner.api.load import load
    from planner.formats.plan_file import is_plan_file

    if options == ModelOptions() and is_plan_file(source):
        return load(source)
    from planner.api.compile import compile

    with progress() as report:
        return compile(
            source,
            target=options.target,
            cpu=options.cpu,
            signature=options.signature,
            fix=dict(map(_fixed, options.fix)) if options.fix else None,
            dims=dict(map(_dim, options.dim)) if options.dim else None,
            budget=options.budget,
            memories=_pairs("--memory", "NAME=SIZE", options.memory),
            place=_pairs("--place", "TENSOR=MEMORY", options.place),
            io=options.io,
            quantised_io=options.quantised_io or None,
            keep=options.keep or None,
            without=options.without or None,
            state=dict(map(_state, options.state)) if options.state else None,
            slide=_slides(options.slide) if options.slide else None,
            max_recompute=None if options.max_recompute is None else _share(options.max_recompute),
            max_slowdown=None if options.max_slowdown is None else _factor(options.max_slowdown),
            progress=report,
        )


def _dim(text: str) -> tuple[str, "GivenDim"]:
    name, _, value = (part.strip() for part in text.rpartition("="))
    number = r"\s*([0-9]{1,18})\s*"
    if name and (match := re.fullmatch(rf"{number}(?:\.\.{number}(?::{number})?)?", value)):
        return name, (int(match[1]), int(match[2] or match[1]), int(match[3] or 1))
    if name and re.search(r"[A-Za-z_]", value):
        return name, value
    raise InputError(
        f"--dim {text} is not understood. Write NAME=N or NAME=LO..HI, with :STEP after it for "
        "the multiples of a step; or a formula such as NAME=past+tokens."
    )


def _fixed(text: str) -> tuple[str, Any]:
    name, _, value = text.rpartition("=")
    value = value.strip().lower().replace("inf", "Infinity")
    value = re.sub(r"(?<![0-9])\.(?=[0-9])", "0.", re.sub(r"(?<=[0-9])\.(?![0-9])", ".0", value))
    with contextlib.suppress(ValueError, RecursionError):
        if name and value:
            values = json.loads(f"[{value}]")
            return name.strip(), values[0] if len(values) == 1 else values
    raise InputError(
        f"--fix {text:.80} is not understood. Write INPUT=VALUE, where VALUE is a number, true, "
        "false or a list such as 1,2,3."
    )


def _state(text: str) -> tuple[str, str]:
    input_name, _, output_name = text.partition("=")
    if not input_name or not output_name:
        raise InputError(f"--state {text} is not understood. Write INPUT=OUTPUT.")
    return input_name, output_name


def _slides(given: list[str]) -> dict[str, tuple[int, int]]:
    slides = {}
    for text in given:
        match = re.fullmatch(r"(?:(.+)=)?\s*(-?[0-9]{1,18})\s*:\s*([0-9]{1,18})\s*", text)
        if match is None:
            raise InputError(f"--slide {text} is not understood. Write AXIS:HOP or INPUT=AXIS:HOP.")
        name = (match[1] or "").strip()
        if name in slides:
            raise InputError(f"--slide is given twice for {name or 'the input'}. Give it once.")
        slides[name] = int(match[2]), int(match[3])
    return slides


def _pairs(flag: str, form: str, given: list[str] | None) -> dict[str, str] | None:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, _, value = map(str.strip, text.rpartition("="))
        if not name or not value:
            raise InputError(f"{flag} {text} is not understood. Write {form}.")
        if name in pairs:
            raise InputError(f"{flag} {name} is given twice. Give each name once.")
        pairs[name] = value
    return pairs or None


def _factor(text: str) -> float:
    if text.strip() == "none":
        return math.inf
    number = re.fullmatch(r"([0-9]+(\.[0-9]+)?)x?", text.strip())
    if not number or float(number[1]) < 1:
        raise InputError(f"--max-slowdown {text} is not a factor of 1 or more. Give 2.5, or none.")
    return float(number[1])


def _share(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?\s*%|0", text.strip()):
        raise InputError(f"--max-recompute {text} is not a percentage. Write it as in 25%.")
    return float(text.strip().removesuffix("%")) / 100

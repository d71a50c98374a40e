"""`planner verify`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ir.errors import InputError, UnsupportedError
from planner.cli.output import say, say_notes
from planner.cli.solve import verify_lifetimes
from planner.formats.sizes import format_exact_size, parse_size

if TYPE_CHECKING:
    from planner.api.plan import Plan


def verify_command(
    path: Annotated[Path, typer.Argument(metavar="PLAN", help="A saved plan or a solved CSV.")],
    capacity: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Check also that the CSV fits in this size.")
    ] = None,
) -> None:
    """Prove that a saved plan, or a CSV that any tool has solved, is safe."""
    from planner.api.load import load
    from planner.formats.lifetimes import is_lifetimes_file
    from planner.formats.plan_file import is_plan_file

    if not is_plan_file(path) and is_lifetimes_file(path):
        verify_lifetimes(path, None if capacity is None else parse_size(capacity))
        return
    if capacity is not None:
        raise InputError(
            f"--capacity is for solved CSV files, and {path} is not one. Leave it out."
        )
    plan = load(path)
    steps, names = len(plan.memory.steps), ", ".join(dim.as_given[0] for dim in plan.memory.dims)
    is_proved = bool(names) and _is_proved(plan)
    say(f"{path} is safe: {steps} steps in an arena of {format_exact_size(plan.arena_bytes)}")
    if is_proved:
        say(f"That is for every {names} within the bounds.")
    elif names:
        say(f"That is for the least, a middle and the largest {names}. Each run verifies its own.")
    say_notes(plan.notes)


def _is_proved(plan: "Plan") -> bool:
    from planner.targets.c.target import CTarget

    with suppress(UnsupportedError):
        if isinstance(plan.bound_target, CTarget):
            plan.bound_target.prove(plan.memory)
            return True
    return False

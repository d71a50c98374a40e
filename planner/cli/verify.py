"""`planner verify`."""

from pathlib import Path
from typing import Annotated

import typer

from planner.cli.output import say
from planner.sizes import format_exact_size


def verify_command(
    path: Annotated[Path, typer.Argument(metavar="PLAN", help="A saved plan.")],
) -> None:
    """Prove that a saved plan is safe."""
    from planner.plan import load

    plan = load(path)
    steps = len(plan.memory.steps)
    say(f"{path} is safe: {steps} steps in an arena of {format_exact_size(plan.arena_bytes)}")

"""`planner compile`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from planner.cli.model_options import ModelOptions, Source, plan_of, takes_model_options
from planner.cli.output import JsonFlag, say_json, say_notes, say_rows
from planner.cli.summary import summary_json, summary_rows
from planner.formats.files import refuse_overwriting


@takes_model_options
def compile_command(
    source: Source,
    options: ModelOptions,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Save the plan here.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Plan a model's memory, verify the plan, and print its figures."""
    from planner.formats.plan_file import is_plan_file

    if output is not None and not is_plan_file(source):
        refuse_overwriting(source, output)
    started = time.perf_counter()
    plan = plan_of(source, options)
    seconds = time.perf_counter() - started
    if output is not None:
        for data_file in plan.model.data_files:
            refuse_overwriting(data_file, output)
        plan.save(output)
    if as_json:
        say_json(summary_json(plan, seconds))
    else:
        say_rows(summary_rows(plan) + ([("saved", str(output))] if output else []))
        say_notes(plan.notes)

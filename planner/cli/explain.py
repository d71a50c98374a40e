"""`planner explain`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from ir.errors import InputError
from planner.cli.model_options import ModelOptions, takes_model_options
from planner.cli.output import JsonFlag, say, say_json
from planner.cli.report_source import NoReplanFlag, ReportSource, figures_json, report_of


@takes_model_options
def explain_command(
    source: ReportSource,
    options: ModelOptions,
    tensor: Annotated[
        str | None, typer.Argument(metavar="[TENSOR]", help="Explain this one, not the peak.")
    ] = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="Explain this step, not the peak.")
    ] = None,
    no_replan: NoReplanFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Say why the arena is this big and what would help, or where one tensor is and why."""
    from planner.report import records, terminal
    from planner.report.from_plan import source_tensors
    from planner.report.lookup import find_entry

    if tensor is not None and step is not None:
        raise InputError("both a tensor and --step were given. Ask about one at a time.")
    started = time.perf_counter()
    report, plan = report_of(source, options, not no_replan and tensor is None and step is None)
    if tensor is not None:
        chart, index = find_entry(report, tensor, source_tensors(plan.model.graph) if plan else {})
        record: records.Record = {"tensor": records.tensor_record(chart, index)}
        lines = terminal.tensor_lines(chart, index, is_nested=chart is not report.main)
    else:
        step = report.main.peak_step if step is None else step
        _check_step(source, step, report.main.lower, report.main.upper)
        record, lines = records.step_record(report, step), terminal.step_lines(report, step)
    if as_json:
        say_json({**figures_json(report, plan, started), **record})
    else:
        say("\n".join(lines))


def _check_step(source: Path, step: int, lower: int, upper: int) -> None:
    if not lower <= step < upper:
        raise InputError(f"{source} has no step {step}. Give one from {lower} to {upper - 1}.")

"""What `show`, `explain` and `diff` read: a model, a plan or a solved lifetimes file."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ir.errors import InputError
from planner.cli.model_options import ModelOptions, plan_of
from planner.cli.output import progress, say
from planner.cli.summary import summary_json

if TYPE_CHECKING:
    from planner.api.plan import Plan
    from planner.report.model import Report

ReportSource = Annotated[
    Path,
    typer.Argument(metavar="SOURCE", help="A model, a saved plan, or a solved lifetimes CSV."),
]
NoReplanFlag = Annotated[
    bool,
    typer.Option("--no-replan", help="Be quick: don't plan again to measure what would save what."),
]


def report_of(
    source: Path, options: ModelOptions, replan: bool, title: str = ""
) -> "tuple[Report, Plan | None]":
    from planner.api.show import with_savings
    from planner.formats.lifetimes import is_lifetimes_file, read_trace
    from planner.report.from_plan import plan_report
    from planner.report.from_trace import trace_report

    title = title or source.name
    if is_lifetimes_file(source):
        if options != ModelOptions():
            raise InputError(f"{source} is a lifetimes file. Leave out the options for models.")
        with progress() as tell:
            tell(f"reading {source}")
            report = trace_report(read_trace(source), title)
        if report.warning:
            say(f"warning: {source}: {report.warning}", to_stderr=True)
        return report, None
    plan = plan_of(source, options)
    with progress() as tell:
        tell("describing the plan")
        report = plan_report(plan, title)
        if replan:
            report = with_savings(
                report, plan, lambda doing: tell(f"planning again (--no-replan skips it): {doing}")
            )
    return report, plan


def figures_json(report: "Report", plan: "Plan | None", started: float) -> dict[str, object]:
    """With a plan, all that `compile --json` prints too."""
    from planner.report.records import figures_record

    seconds = time.perf_counter() - started
    summary = summary_json(plan, seconds) if plan else {"seconds": round(seconds, 3)}
    return {**figures_record(report), **summary}

"""Reporting: a plan in, a page or a picture out."""

from dataclasses import replace
from pathlib import Path

from ir.errors import InputError
from passes.settings import Progress, silent
from planner.api.compile import compile
from planner.api.plan import Plan
from planner.formats.files import PathLike, write_atomically
from planner.formats.options import Options
from planner.report.dot import draw_graph, render_dot
from planner.report.from_plan import plan_report
from planner.report.model import Report
from planner.report.page import render_page
from planner.report.savings import measure_savings
from planner.report.svg import render_svg

_FORMATS = {"html": "html", "htm": "html", "svg": "svg", "dot": "dot", "gv": "dot"}
_DRAWN_BY_DOT = ("svg", "png", "pdf")


def show(
    plan: Plan,
    path: PathLike,
    *,
    graph: bool = False,
    replan: bool = True,
    progress: Progress | None = None,
) -> None:
    """Write a report: a page (`.html`), the memory map (`.svg`) or the graph (`.dot`).

    - `graph`: have graphviz's `dot` draw the graph, as `.svg`, `.png` or `.pdf`.
    - `replan`: for a page, plan again to measure what each technique saved and what would help.
    - `progress`: is told in a few words what long work is doing.
    """
    if not isinstance(plan, Plan):
        raise InputError(f"a {type(plan).__name__} is not a plan. Give planner.compile's result.")
    is_page = file_format(path, graph) == "html"
    report = plan_report(plan)
    write_report(
        with_savings(report, plan, progress) if replan and is_page else report, path, graph
    )


def file_format(path: PathLike, graph: bool) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if graph and suffix in _DRAWN_BY_DOT:
        return suffix
    if suffix in _FORMATS:
        return _FORMATS[suffix]
    raise InputError(
        f"can't tell what to write to {path}. End its name with .html for the report, .svg for "
        "the memory map or .dot for the graph; or, with --graph, .svg, .png or .pdf for a drawing."
    )


def with_savings(report: Report, plan: Plan, progress: Progress | None) -> Report:
    def plan_again(options: Options, told: Progress) -> Plan:
        return compile(replace(plan, options=options), progress=told)

    savings = measure_savings(plan, plan_again, progress or silent)
    return replace(report, savings=savings)


def write_report(report: Report, path: PathLike, graph: bool) -> None:
    chosen = file_format(path, graph)
    if graph and chosen in _DRAWN_BY_DOT:
        write_atomically(path, draw_graph(report, chosen))
    else:
        render = {"html": render_page, "svg": render_svg, "dot": render_dot}[chosen]
        write_atomically(path, render(report))

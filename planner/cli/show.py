"""`planner show`."""

from pathlib import Path
from typing import Annotated

import typer

from planner.cli.model_options import ModelOptions, takes_model_options
from planner.cli.output import say
from planner.cli.report_source import NoReplanFlag, ReportSource, report_of
from planner.formats.files import refuse_overwriting


@takes_model_options
def show_command(
    source: ReportSource,
    options: ModelOptions,
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .html report, a .svg memory map or a .dot graph.",
        ),
    ] = Path("report.html"),
    graph: Annotated[
        bool,
        typer.Option("--graph", help="Have graphviz draw the graph, as .svg, .png or .pdf."),
    ] = False,
    no_replan: NoReplanFlag = False,
) -> None:
    """Write a report that says why the arena is this big, and what would help."""
    from planner.api.show import file_format, write_report

    is_page = file_format(output, graph) == "html"
    refuse_overwriting(source, output)
    report, _ = report_of(source, options, replan=is_page and not no_replan)
    write_report(report, output, graph)
    say(f"wrote {output}")

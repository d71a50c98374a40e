"""`planner diff`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from ir.errors import InputError
from planner.cli.model_options import ModelOptions, takes_model_options
from planner.cli.output import JsonFlag, say, say_json
from planner.cli.report_source import figures_json, report_of
from planner.formats.files import refuse_overwriting, write_atomically

_SOURCE_HELP = "A model, a saved plan, or a solved lifetimes CSV."


@takes_model_options
def diff_command(
    before: Annotated[Path, typer.Argument(metavar="BEFORE", help=_SOURCE_HELP)],
    after: Annotated[Path, typer.Argument(metavar="AFTER", help="Another.")],
    options: ModelOptions,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE.html", help="Also write it as a page."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what changed between two plans, and why the peak moved. Options apply to both."""
    from planner.report.comparison import compare
    from planner.report.comparison_page import render_comparison
    from planner.report.records import comparison_record
    from planner.report.terminal import comparison_lines

    if output is not None:
        if output.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{output} would be a page. End its name with .html.")
        for source in (before, after):
            refuse_overwriting(source, output)
    started = time.perf_counter()
    # Two builds of one model often have the same file name, in different folders.
    titles = (before.name, after.name) if before.name != after.name else (str(before), str(after))
    old, _ = report_of(before, options, replan=False, title=titles[0])
    new, plan = report_of(after, options, replan=False, title=titles[1])
    comparison = compare(old, new)
    if output is not None:
        write_atomically(output, render_comparison(comparison))
    if as_json:
        say_json({**figures_json(new, plan, started), **comparison_record(comparison)})
    else:
        say("\n".join(comparison_lines(comparison)) + (f"\n\nwrote {output}" if output else ""))

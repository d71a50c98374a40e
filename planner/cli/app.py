"""The subcommands, and how a refusal becomes a message and an exit status."""

from pathlib import Path
from typing import Annotated

import typer

import planner
from ir.errors import BudgetError, PlannerError, VerificationError
from planner.cli.compile import compile_command
from planner.cli.diff import diff_command
from planner.cli.explain import explain_command
from planner.cli.export import export_command
from planner.cli.output import say
from planner.cli.plugins import load_plugin
from planner.cli.run import run_command
from planner.cli.show import show_command
from planner.cli.solve import solve_command
from planner.cli.verify import verify_command

app = typer.Typer(
    help="Plan a machine-learning model's memory: the smallest arena, proved safe.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("compile")(compile_command)
app.command("run")(run_command)
app.command("show")(show_command)
app.command("explain")(explain_command)
app.command("diff")(diff_command)
app.command("verify")(verify_command)
app.command("export")(export_command)
app.command("solve")(solve_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"arena-planner {planner.__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
    plugin: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.py", help="Run this file first, to register custom operators."),
    ] = None,
) -> None:
    """Typer reads the options that come before a subcommand from this signature."""
    for path in plugin or ():
        load_plugin(path)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 if done, 1 if it doesn't fit or a check failed, and 2 for bad input."""
    try:
        app(arguments, prog_name="planner")
    except PlannerError as error:
        say(f"error: {error}", to_stderr=True)
        raise SystemExit(1 if isinstance(error, BudgetError | VerificationError) else 2) from None
    except MemoryError:
        say("error: out of memory. Free some, or give smaller dimensions.", to_stderr=True)
        raise SystemExit(2) from None

"""`planner solve`, and the part of `planner verify` that checks a solved CSV."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ir.errors import VerificationError
from planner.cli.output import JsonFlag, progress, say, say_json, say_rows
from planner.formats.files import refuse_overwriting
from planner.formats.sizes import format_exact_size, parse_size

if TYPE_CHECKING:
    from passes.placement import Solution


def solve_command(
    path: Annotated[
        Path, typer.Argument(metavar="BUFFERS.csv", help="With the columns id,lower,upper,size.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT.csv", help="Save it here, with offsets."),
    ] = None,
    capacity: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Stop at the first fit in this size.")
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Stop then. By default 10, or never with --nodes."),
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(metavar="N", help="Stop after this much search, with a repeatable result."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of the search.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Give offsets to buffers whose lifetimes you already know."""
    from planner.api.solve import CapacityError, seconds_allowed, solve_problem
    from planner.formats.lifetimes import read_trace

    started = time.perf_counter()
    seconds = seconds_allowed(time_limit, nodes)
    limit = None if capacity is None else parse_size(capacity)
    if output is not None:
        refuse_overwriting(path, output)
    try:
        with progress() as show:
            show(f"reading {path}")
            trace = read_trace(path)
            # Checking and writing the result take about as long as reading did.
            seconds_left = max(0.0, seconds - 2 * (time.perf_counter() - started))
            show(f"placing {len(trace.problem):,} buffers")
            with trace.naming_rows():
                solution = solve_problem(
                    trace.problem,
                    limit,
                    seconds_left,
                    nodes,
                    seed,
                    lambda height, bound: show(f"best {height:,} bytes, bound {bound:,}"),
                )
    except CapacityError as error:
        if as_json:
            say_json(_as_json(error.solution, limit, started))
        raise
    if output is not None:
        trace.write(output, solution.offsets)
    if as_json:
        say_json(_as_json(solution, limit, started))
    else:
        say_rows(_as_rows(solution, limit) + ([("saved", str(output))] if output else []))


def _as_rows(solution: "Solution", capacity: int | None) -> list[tuple[str, str]]:
    excess = solution.height - solution.lower_bound
    proof = "optimal" if solution.optimal else f"at most {excess:,} bytes above the optimum"
    rows = [
        ("buffers", f"{len(solution.offsets):,}"),
        ("arena", format_exact_size(solution.height)),
        ("lower bound", f"{format_exact_size(solution.lower_bound)}: the placement is {proof}"),
    ]
    if capacity is not None:
        rows.append(("capacity", f"{format_exact_size(capacity)}: it fits"))
    return rows


def _as_json(solution: "Solution", capacity: int | None, started: float) -> dict[str, object]:
    return {
        "buffers": len(solution.offsets),
        "arena_bytes": solution.height,
        "lower_bound_bytes": solution.lower_bound,
        "optimal": solution.optimal,
        "capacity_bytes": capacity,
        "fits": capacity is None or solution.height <= capacity,
        "infeasible": capacity is not None and solution.lower_bound > capacity,
        "nodes": solution.nodes,
        "seconds": round(time.perf_counter() - started, 3),
    }


def verify_lifetimes(path: Path, capacity: int | None) -> None:
    from passes.placement.validate import find_violation
    from planner.formats.lifetimes import read_trace

    trace = read_trace(path)
    problem, offsets = trace.problem, trace.offsets()
    if violation := find_violation(problem, offsets, capacity):
        raise VerificationError(f"{trace.where(violation.buffers)}: {violation.message}.")
    height = int((offsets + problem.size).max(initial=0))
    say(f"{path} is safe: {len(problem):,} buffers in an arena of {format_exact_size(height)}")

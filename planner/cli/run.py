"""`planner run`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ir.errors import InputError
from planner.cli.model_options import ModelOptions, Source, plan_of, takes_model_options
from planner.cli.output import progress, say_notes, say_rows
from planner.formats.files import refuse_overwriting
from planner.formats.sizes import format_exact_size

if TYPE_CHECKING:
    from ir.dtypes import Array
    from planner.runtime.execute.runtime import Runtime

Row = tuple[str, str]

_SHOWN_VALUES = 6


@takes_model_options
def run_command(
    source: Source,
    options: ModelOptions,
    inputs: Annotated[
        Path | None,
        typer.Option("-i", "--inputs", metavar="FILE.npz", help="By name. Default: seeded ones."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE.npz", help="Save outputs and kept tensors."),
    ] = None,
    with_check: Annotated[
        bool, typer.Option("--check", help="Compare every tensor with a run without reuse.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="For the seeded inputs.")] = 0,
) -> None:
    """Run a model or a plan in its arena."""
    from planner.runtime.check.compare import check
    from planner.runtime.check.feeds import seeded_feeds
    from planner.runtime.execute.npz import read_npz, write_npz
    from planner.runtime.execute.runtime import Runtime

    for given in (source, inputs):
        if given is not None and output is not None:
            refuse_overwriting(given, output)
    plan = plan_of(source, options)
    if output is not None:
        for data_file in plan.model.data_files:
            refuse_overwriting(data_file, output)
    feeds = seeded_feeds(plan, seed) if inputs is None else read_npz(inputs, plan.inputs, "input")
    runtime = Runtime(plan)
    started = time.perf_counter()
    results = _run(runtime, feeds)
    rows = [
        ("arena", _arena(runtime)),
        ("inputs", str(inputs or f"seeded with {seed}")),
        ("time", f"{1000 * (time.perf_counter() - started):.1f} ms, for the first run"),
        *((name, _describe(array)) for name, array in results.items()),
    ]
    if with_check:
        with progress() as report:
            report("checking against a run without reuse")
            rows.append(("check", f"passed: {check(plan, feeds)}"))
    if output is not None:
        write_npz(output, results)
        rows.append(("saved", str(output)))
    say_rows(rows)
    say_notes(plan.notes)


def _run(runtime: "Runtime", feeds: "dict[str, Array]") -> "dict[str, Array]":
    try:
        outputs = runtime.run(feeds)
    except Exception as error:
        # The runtime notes which custom kernel raised. That is the user's code, not a fault here.
        if not hasattr(error, "__notes__"):
            raise
        raise InputError(f"{type(error).__name__}: {error}. {error.__notes__[-1]}") from error
    return outputs | {each.name: runtime.read(each.name) for each in runtime.plan.memory.graph.kept}


def _arena(runtime: "Runtime") -> str:
    from planner.runtime.runnable import runnable

    size, plan = format_exact_size(runtime.arena_bytes), runtime.plan
    if runnable(plan) is plan:
        return size
    return (
        f"{size}, planned again for the numpy kernels. "
        f"The {plan.target} plan, of {format_exact_size(plan.arena_bytes)}, runs only when exported"
    )


def _describe(array: "Array") -> str:
    first = [
        f"{x:.5g}" if isinstance(x, float) else str(x) for x in array.flat[:_SHOWN_VALUES].tolist()
    ]
    values = " ".join([*first, *(["..."] if array.size > _SHOWN_VALUES else [])])
    return f"{array.dtype}[{','.join(map(str, array.shape))}]  {values}".rstrip()

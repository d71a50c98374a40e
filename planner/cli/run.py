"""`planner run`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from ir.errors import InputError
from planner.cli.model_options import ModelOptions, Source, plan_of, takes_model_options
from planner.cli.output import JsonFlag, progress, say_json, say_notes, say_rows
from planner.formats.files import refuse_overwriting
from planner.formats.sizes import format_exact_size

if TYPE_CHECKING:
    from ir.dtypes import Array
    from planner.api.plan import Plan
    from planner.runtime.execute.runtime import Runtime

Row = tuple[str, str]

_SHOWN_VALUES = 6


class _Outcome(NamedTuple):
    results: "dict[str, Array]"
    rows: list[Row]
    figures: dict[str, object]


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
    cflags: Annotated[
        str | None,
        typer.Option(metavar="FLAGS", help="With --cpu: more flags for the compiler, such as -Os."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a model or a plan in its arena. C for a --cpu runs as firmware, in an emulator."""
    from planner.runtime.check.compare import check
    from planner.runtime.check.feeds import seeded_feeds
    from planner.runtime.execute.npz import read_npz, write_npz

    for given in (source, inputs):
        if given is not None and output is not None:
            refuse_overwriting(given, output)
    plan = plan_of(source, options)
    is_firmware = plan.target == "c" and plan.cpu is not None
    if cflags is not None and not is_firmware:
        raise InputError(
            "--cflags is for firmware. Add --target c and --cpu NAME, "
            "or set PLANNER_CFLAGS for C that runs on this computer."
        )
    if output is not None:
        for data_file in plan.model.data_files:
            refuse_overwriting(data_file, output)
    feeds = seeded_feeds(plan, seed) if inputs is None else read_npz(inputs, plan.inputs, "input")
    done = _on_board(plan, feeds, cflags or "") if is_firmware else _here(plan, feeds)
    results, rows, figures = done
    rows.append(("inputs", str(inputs or f"seeded with {seed}")))
    rows += [(name, _describe(array)) for name, array in results.items()]
    if with_check:
        with progress() as report:
            report("checking against a run without reuse")
            figures["check"] = verdict = f"passed: {check(plan, feeds)}"
        rows.append(("check", verdict))
    if output is not None:
        write_npz(output, results)
        rows.append(("saved", str(output)))
    if as_json:
        kinds = {n: {"dtype": str(a.dtype), "shape": a.shape} for n, a in results.items()}
        about = {"target": plan.target, "cpu": plan.cpu, "state_bytes": plan.state_bytes}
        say_json({**about, **figures, "outputs": kinds, "notes": list(plan.notes)})
    else:
        say_rows(rows)
        say_notes(plan.notes)


def _here(plan: "Plan", feeds: "dict[str, Array]") -> _Outcome:
    from planner.runtime.execute.runtime import Runtime

    runtime = Runtime(plan)
    started = time.perf_counter()
    results = _run(runtime, feeds)
    seconds = time.perf_counter() - started
    rows = [("arena", _arena(runtime)), ("time", f"{1000 * seconds:.1f} ms, for the first run")]
    figures = {"arena_bytes": runtime.arena_bytes, "seconds": round(seconds, 6)}
    return _Outcome(results, rows, {**figures})


def _on_board(plan: "Plan", feeds: "dict[str, Array]", flags: str) -> _Outcome:
    from planner.runtime.check.board import run_on_board

    with progress() as report:
        done = run_on_board(plan, feeds, flags, report)
    measured, error = done.measured, done.largest_error
    parts = {
        "arena": plan.arena_bytes,
        "state": plan.state_bytes,
        "stack": measured.stack_bytes,
        "other statics": measured.static_bytes - plan.arena_bytes - plan.state_bytes,
    }
    shares = " + ".join(f"{name} {size:,}" for name, size in parts.items() if size)
    rows = [
        ("cpu", f"{plan.cpu} in QEMU, built with {done.flags}"),
        ("instructions", f"{measured.instructions:,}; on a real core, some take several cycles"),
        ("RAM", f"{format_exact_size(measured.ram_bytes)}: {shares}"),
        ("flash", f"{format_exact_size(measured.flash_bytes)}, for the whole firmware"),
        ("outputs", "match the numpy target's " + (f"within {error:.1e}" if error else "exactly")),
    ]
    figures: dict[str, object] = {
        "arena_bytes": plan.arena_bytes,
        "instructions": measured.instructions,
        "ram_bytes": measured.ram_bytes,
        "stack_bytes": measured.stack_bytes,
        "flash_bytes": measured.flash_bytes,
        "flags": done.flags,
        "largest_error": error,
    }
    return _Outcome(dict(measured.results[0]), rows, figures)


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

"""`planner export`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from planner.cli.model_options import ModelOptions, Source, plan_of, takes_model_options
from planner.cli.output import JsonFlag, progress, say_json, say_notes, say_rows
from planner.cli.summary import summary_json, summary_rows
from planner.formats.files import refuse_overwriting

_DEVICE_CAVEAT = (
    "These sizes are for a 64-bit computer with the reference kernels. On a 32-bit device the "
    "head is the same and the tail is smaller. Optimised kernels, such as CMSIS-NN and ESP-NN, "
    "add scratch and data of their own: confirm with arena_used_bytes() on the device."
)


@takes_model_options
def export_command(
    source: Source,
    options: ModelOptions,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="PATH", help="A .tflite for the tflm targets, a folder for c."
        ),
    ],
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The start of every C name.")
    ] = "model",
    c_array: Annotated[
        Path | None,
        typer.Option("--c-array", metavar="FILE", help="Also write the .tflite as a C array."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="The output may replace the input.")
    ] = False,
    no_measure: Annotated[
        bool, typer.Option("--no-measure", help="Don't measure the arena with tflite-micro.")
    ] = False,
    weights: Annotated[
        str | None,
        typer.Option(
            "--weights",
            metavar="FORM",
            help="C's weights: source, binary (the default above 2 MiB), or external.",
        ),
    ] = None,
    weights_section: Annotated[
        str | None,
        typer.Option("--weights-section", metavar="NAME", help="Their linker section."),
    ] = None,
    shared_kernels: Annotated[
        bool, typer.Option("--shared-kernels", help="Share C kernels with other such exports.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a planned model for TensorFlow Lite Micro, or as C."""
    from planner.api.export import OVERWRITE_REMEDY, export

    if not overwrite:
        for path in filter(None, (output, c_array)):
            refuse_overwriting(source, path, OVERWRITE_REMEDY)
    started = time.perf_counter()
    plan = plan_of(source, options)
    with progress() as report:
        done = export(
            plan,
            output,
            name=name,
            c_array=c_array,
            overwrite=overwrite,
            measure=not no_measure,
            weights=weights,
            weights_section=weights_section,
            shared_kernels=shared_kernels,
            progress=report,
        )
    if as_json:
        written = {"files": list(map(str, done.files)), "notes": done.notes}
        say_json({**summary_json(plan, time.perf_counter() - started), **done.figures, **written})
        return
    is_compared = "before" in done.figures
    rows = summary_rows(plan)
    if is_compared:
        traded = [row for row in rows if row[0] in ("tiled", "traded") and done.figures["planned"]]
        rows = _comparison_rows(done.figures) + traded
    say_rows(rows + [("wrote", str(path)) for path in done.files])
    say_notes((*done.notes, *[_DEVICE_CAVEAT] * is_compared))


def _comparison_rows(figures: Mapping[str, Any]) -> list[tuple[str, str]]:
    before, after = figures["before"], figures["after"]
    is_measured = after["smallest_arena_bytes"] is not None

    def row(label: str, *keys: str, remark: str = "") -> tuple[str, str]:
        old, new = (sum(each[key] for key in keys) for each in (before, after))
        change = f"{new / old - 1:+.0%}" if old and new != old else ""
        return label, f"{old:>11,} {new:>11,} {change:>5}  {remark}".rstrip()

    rows = [
        ("bytes", f"{'before':>11} {'after':>11}"),
        row("head", "head_bytes"),
        row("tail", "tail_bytes", remark="" if is_measured else "estimated, on the high side"),
        row("head + tail", "head_bytes", "tail_bytes"),
    ]
    if is_measured:
        rows.append(
            row("smallest arena", "smallest_arena_bytes", remark="<- the arena size to use")
        )
    return rows

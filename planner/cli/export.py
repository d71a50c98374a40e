"""`planner export`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from planner.cli.model_options import ModelOptions, Source, plan_of, takes_model_options
from planner.cli.output import JsonFlag, progress, say_json, say_notes, say_rows
from planner.cli.summary import summary_json, summary_rows
from planner.formats.files import refuse_overwriting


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
        bool, typer.Option("--no-measure", help="Don't check the result with tflite-micro.")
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
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Also write a seeded input and its right output.")
    ] = False,
    yield_every: Annotated[
        int | None,
        typer.Option(
            "--yield-every", metavar="N", help="Let a C run pause every N multiply-accumulates."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a planned model for TensorFlow Lite Micro, or as C."""
    from planner.exporter import OVERWRITE_REMEDY, export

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
            self_test=self_test,
            yield_every=yield_every,
            progress=report,
        )
    if as_json:
        written = {"files": list(map(str, done.files)), "notes": done.notes}
        say_json({**summary_json(plan, time.perf_counter() - started), **done.figures, **written})
        return
    rows, notes = summary_rows(plan), list(done.notes)
    if "before" in done.figures:
        from planner.cli.tflm_summary import comparison_rows, device_advice

        traded = [row for row in rows if row[0] in ("tiled", "traded") and done.figures["planned"]]
        rows = comparison_rows(plan, done.figures) + traded
        if done.figures["outputs_compared"]:
            rows.append(("outputs", "the same as the original's in tflite-micro, on seeded inputs"))
        notes += device_advice(plan)
    say_rows(rows + [("wrote", str(path)) for path in done.files])
    say_notes(notes)

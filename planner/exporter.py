"""Exporting: a plan in, files for its target's runtime out.

A self-test runs the plan, so this stands above the runtime, which itself stands on `api`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ir.errors import InputError
from passes.settings import Progress, silent
from planner.api.plan import Plan
from planner.formats.files import PathLike, refuse_overwriting, write_atomically
from planner.targets import cpu_of
from planner.targets.c.options import ExportOptions
from planner.targets.shared.self_test import SeededRun

OVERWRITE_REMEDY = "Choose another name, or give --overwrite."


@dataclass(frozen=True)
class Export:
    """What `planner.export` did."""

    files: tuple[Path, ...]
    figures: Mapping[str, object]
    """What is particular to the target, as `planner export --json` prints it."""
    notes: tuple[str, ...] = ()
    """What the user must know before using the files, the plan's own notes included."""


@dataclass(frozen=True)
class _Request:
    path: Path
    name: str
    c_array: Path | None
    measure: bool
    c_options: ExportOptions
    progress: Progress


def export(
    plan: Plan,
    path: PathLike,
    *,
    name: str = "model",
    c_array: PathLike | None = None,
    overwrite: bool = False,
    measure: bool = True,
    weights: str | None = None,
    weights_section: str | None = None,
    shared_kernels: bool = False,
    self_test: bool = False,
    yield_every: int | None = None,
    progress: Progress | None = None,
) -> Export:
    """Write what the plan's target runs: a .tflite file for the tflm targets, a folder for `c`.

    - `name`: the start of every C name.
    - `c_array`: for the tflm targets, a C file or header that also gets the model, as an array.
    - `overwrite`: `path` may be the file that the model was read from.
    - `measure`: for the tflm targets, have tflite-micro, if it is installed, compare the outputs
      with the original's and confirm the arena's size.
    - `weights`: for `c`, they are C `"source"`, `"binary"` for the assembler (the default above
      2 MiB), or `"external"`: a file whose bytes each run is given.
    - `weights_section`: for `c`, the linker section of the weights.
    - `shared_kernels`: for `c`, models that are exported with it share one copy of the kernels.
    - `self_test`: also write a seeded input and its right output. For `c`, a function tries them.
    - `yield_every`: for `c`, a run can be taken about this many multiply-accumulates at a time.
    - `progress`: is told in a few words what long work is doing.
    """
    if not isinstance(plan, Plan):
        raise InputError(f"a {type(plan).__name__} is not a plan. Call planner.compile first.")
    if plan.target not in _EXPORTERS:
        raise InputError(
            f"a plan for the {plan.target} target has nothing to export. Use --target with one "
            f"of: {', '.join(_EXPORTERS)}. To save the plan itself, use `planner compile -o`."
        )
    c_options = ExportOptions(weights, weights_section, shared_kernels, self_test, yield_every)
    if plan.target != "c" and c_options != ExportOptions(self_test=self_test):
        raise InputError(
            "--weights, --weights-section, --shared-kernels and --yield-every are for the c "
            "target. Leave them out, or use --target c."
        )
    array = None if c_array is None else Path(c_array)
    request = _Request(Path(path), name, array, measure, c_options, progress or silent)
    if plan.model.path is not None and not overwrite:
        for output in filter(None, (request.path, request.c_array)):
            refuse_overwriting(plan.model.path, output, OVERWRITE_REMEDY)
    done = _EXPORTERS[plan.target](plan, request)
    return replace(done, notes=tuple(dict.fromkeys((*plan.notes, *done.notes))))


def _export_tflm(plan: Plan, request: _Request) -> Export:
    from planner.targets.tflm.export import export_tflm
    from planner.targets.tflm.self_test import self_test_header
    from planner.targets.tflm.target import TflmTarget

    assert isinstance(plan.bound_target, TflmTarget)
    runs = _test_runs(plan, request)
    done = export_tflm(
        plan.memory,
        plan.bound_target.source,
        plan.options.budget if isinstance(plan.options.budget, int) else None,
        request.path,
        request.c_array,
        request.name,
        request.measure,
    )
    files = (request.path,) if request.c_array is None else (request.path, request.c_array)
    if not runs:
        return Export(files, done.figures(), done.notes)
    header = request.path.with_name(f"{request.path.stem}_self_test.h")
    write_atomically(header, self_test_header(request.name, runs))
    return Export((*files, header), done.figures(), done.notes)


def _export_c(plan: Plan, request: _Request) -> Export:
    from planner.targets.c.export import export_c
    from planner.targets.c.self_test import PERIOD
    from planner.targets.c.target import CTarget

    if request.c_array is not None:
        raise InputError("--c-array is for the tflm targets. The c target's weights are C already.")
    cpu, options = cpu_of(plan.options), request.c_options
    request.progress("proving the plan for every size")
    CTarget(cpu).prove(plan.memory)
    runs = _test_runs(plan, request, PERIOD)
    done = export_c(plan.memory, request.path, request.name, cpu, options, request.progress, runs)
    return Export(*done)


def _test_runs(plan: Plan, request: _Request, period: int | None = None) -> list[SeededRun]:
    if not request.c_options.self_test:
        return []
    from planner.runtime.check.self_test import self_test_runs

    request.progress("running the self-test's inputs")
    return self_test_runs(plan, period)


_EXPORTERS: dict[str, Callable[[Plan, _Request], Export]] = {
    "c": _export_c,
    "tflm": _export_tflm,
    "tflm-reference": _export_tflm,
}

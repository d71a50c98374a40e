"""Exporting a plan for TFLM: a drop-in .tflite file, checked in the real interpreter."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ir.errors import BudgetError, InputError, MissingToolError, UnsupportedError, VerificationError
from passes.plan import MemoryPlan
from planner.formats.files import write_atomically
from planner.formats.tflite import offline_plan
from planner.formats.tflite.file import TfliteFile, blaming, tensor_name
from planner.formats.tflite.saving import has_outside_data
from planner.targets.tflm import c_array
from planner.targets.tflm.choice import SourceFile, WrittenFile
from planner.targets.tflm.figures import Additions, ArenaSizes
from planner.targets.tflm.footprint import Footprint
from planner.targets.tflm.probe import probe

_MEASURED_LARGER = "With a plan, the model was measured to need more, so it is written unchanged."
_NOT_COMPARED = "The model doesn't run on seeded inputs, so its outputs were not compared."


@dataclass(frozen=True)
class TflmExport:
    planned: bool
    """Whether the file has an offline plan. It has none if no plan helps."""
    before: ArenaSizes
    after: ArenaSizes
    additions: Additions
    outputs_compared: bool
    notes: tuple[str, ...]

    def figures(self) -> dict[str, object]:
        figures = asdict(self)
        return {"head_bytes": self.after.head_bytes, **figures.pop("additions"), **figures}


@dataclass(frozen=True)
class _Checked:
    """What tflite-micro made of the original and of the file that is to be written."""

    before: Footprint | None = None
    after: Footprint | None = None
    is_compared: bool = False
    caveat: str | None = None


def export_tflm(
    memory: MemoryPlan,
    source: SourceFile,
    budget: int | None,
    path: Path,
    array_path: Path | None,
    name: str,
    measures: bool,
) -> TflmExport:
    """Write the model to `path`, and as a C array to `array_path`. A C file gets the array."""
    c_array.check_name(name)
    if array_path is not None and array_path.resolve() == path.resolve():
        raise InputError(f"{path} is given for both the model and its C array. Give two paths.")
    with blaming("the model"):
        original, chosen = source.original, source.choose(memory)
        data = source.encoded(chosen.file)
        checked = _check(source, chosen.file, data) if measures else _Checked()
    before, after = checked.before or original.footprint, checked.after or chosen.footprint
    is_larger = after.needed_bytes > before.needed_bytes or after.total_bytes > before.total_bytes
    if is_larger and source.may_stay and not memory.graph.kept:
        # Only a custom operator's scratch, which we can't foresee, does this.
        chosen, after = replace(original, note=_MEASURED_LARGER), before
        data = source.encoded(original.file)
    _check_budget(budget, after)
    additions = Additions.of(original.file, chosen.file, len(data))
    notes = list(_notes(source, chosen, additions.added_operators))
    for each in filter(None, (array_path, path)):
        is_array = each is array_path or each.suffix in c_array.SUFFIXES
        write_atomically(each, c_array.c_array(data, name, each, notes) if is_array else data)
    # Without a CPU, the smallest arena is given only once it is confirmed.
    is_known = checked.after is not None or source.library.cpu is not None
    return TflmExport(
        planned=offline_plan.PLAN_ENTRY in chosen.file.metadata,
        before=ArenaSizes.of(before, is_known),
        after=ArenaSizes.of(after, is_known),
        additions=additions,
        outputs_compared=checked.is_compared,
        notes=(*notes, *filter(None, [checked.caveat])),
    )


def _check(source: SourceFile, file: TfliteFile, data: bytes) -> _Checked:
    """The package's sizes are not a device's, so with a CPU only the outputs are taken from it."""
    measures, is_changed = source.library.cpu is None, file is not source.file
    with ThreadPoolExecutor() as pool:
        written = pool.submit(probe, file, data, measures)
        try:
            original = source.encoded(source.file)
            before = probe(source.file, original, measures) if is_changed else written.result()
        except (MissingToolError, UnsupportedError) as error:
            return _Checked(caveat=str(error))
    try:
        after = written.result()
    except UnsupportedError as error:
        raise _fault("the planned model doesn't run, though the original does") from error
    if before.outputs is None:
        return _Checked(
            before.footprint, after.footprint, caveat=_NOT_COMPARED if is_changed else None
        )
    _compare(source.file, before.outputs, after.outputs or [])
    return _Checked(before.footprint, after.footprint, is_compared=is_changed)


def _compare(original: TfliteFile, expected: list[list[str]], found: list[list[str]]) -> None:
    """Kept tensors follow the original's outputs."""
    if len(found) != len(expected):
        raise _fault("the planned model fails on seeded inputs that the original runs on")
    main = original.subgraphs[0]
    for run, (theirs, mine) in enumerate(zip(expected, found, strict=True), 1):
        for index, old, new in zip(main.outputs, theirs, mine, strict=False):
            if old != new:
                name = tensor_name(main.tensors[index], index)
                raise _fault(f"output {name} differs from the original's in seeded run {run}")


def _fault(finding: str) -> VerificationError:
    return VerificationError(
        f"in tflite-micro, {finding}, so nothing was written. This is a fault in the planner: "
        "please report it. --without overlap, --without in-place or a larger budget may avoid it."
    )


def _check_budget(budget: int | None, found: Footprint) -> None:
    if budget is not None and found.needed_bytes > budget:
        raise BudgetError(
            f"the model needs {found.needed_bytes:,} bytes to start and run once it is written "
            f"(its head is {found.head_bytes:,} and its tail {found.tail_bytes:,}), which is over "
            f"the budget of {budget:,}. Try --budget min, or raise the budget."
        )


def _notes(source: SourceFile, chosen: WrittenFile, added: tuple[str, ...]) -> Iterator[str]:
    if chosen.note is not None:
        yield chosen.note
    if has_outside_data(source.file.model):
        yield "The weights followed the flatbuffer, where TFLM doesn't look. They are now in it."
    if offline_plan.planned_for(chosen.file) == "tflm-reference":
        yield offline_plan.REFERENCE_ONLY
    elif offline_plan.planned_for(source.file) == "tflm-reference":
        yield "The input's plan was only for the reference kernels, and has been removed."
    if added:
        yield f"Add to your op resolver what the model now also uses: {', '.join(added)}."

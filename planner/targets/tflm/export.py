"""Exporting a plan for TFLM: a drop-in .tflite file that never needs more than the original."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ir.errors import BudgetError, InputError, MissingToolError, UnsupportedError
from passes.plan import MemoryPlan
from planner.files import write_atomically
from planner.frontends.model import Model
from planner.frontends.tflite.file import TfliteFile, blaming
from planner.frontends.tflite.saving import file_bytes
from planner.options import Options
from planner.targets.tflm import c_array, metadata
from planner.targets.tflm.footprint import Footprint, footprint
from planner.targets.tflm.probe import Sizes, measure
from planner.targets.tflm.source import source_file
from planner.targets.tflm.writer import planned_model


@dataclass(frozen=True)
class TflmExport:
    planned: bool
    """Whether the file has an offline plan. It has none if no plan helps."""
    before: Sizes
    after: Sizes
    added_operators: tuple[str, ...]
    """The kinds that the original lacks, which the firmware's op resolver must now have."""
    notes: tuple[str, ...]

    def figures(self) -> dict[str, object]:
        return {"head_bytes": self.after.head_bytes, **asdict(self)}


@dataclass(frozen=True)
class _Candidate:
    file: TfliteFile
    footprint: Footprint
    note: str | None
    """Why it is written in place of our plan."""

    @staticmethod
    def of(data: bytes | memoryview, note: str | None = None) -> "_Candidate":
        file = TfliteFile(memoryview(data))
        return _Candidate(file, footprint(file), note)

    def estimate(self) -> Sizes:
        return Sizes(self.footprint.head_bytes, self.footprint.tail_bytes)


def export_tflm(
    memory: MemoryPlan,
    model: Model,
    options: Options,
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
        original = _Candidate.of(source_file(model).data)
        chosen = _choose(memory, options.target, original)
    _check_budget(options, chosen.footprint)
    added = tuple(sorted(_operator_kinds(chosen.file) - _operator_kinds(original.file)))
    notes = list(_notes(original.file, chosen, added))
    data = bytes(chosen.file.data)
    for each in filter(None, (array_path, path)):
        is_array = each is array_path or each.suffix in c_array.SUFFIXES
        write_atomically(each, c_array.c_array(data, name, each, notes) if is_array else data)
    before, after = original.estimate(), chosen.estimate()
    if measures:
        try:
            before, after = _measured(original, chosen)
        except (MissingToolError, UnsupportedError) as error:
            notes.append(str(error))
    if (after.smallest_arena_bytes or 0) > after.head_bytes + after.tail_bytes:
        notes.append("This model needs more while it starts than the head and the tail together.")
    return TflmExport(
        metadata.PLAN_ENTRY in chosen.file.metadata, before, after, added, tuple(notes)
    )


def _notes(source: TfliteFile, chosen: _Candidate, added: tuple[str, ...]) -> Iterator[str]:
    if chosen.note is not None:
        yield chosen.note
    if metadata.planned_for(chosen.file) == "tflm-reference":
        yield metadata.REFERENCE_ONLY
    elif metadata.planned_for(source) == "tflm-reference":
        yield "The input's plan was only for the reference kernels, and has been removed."
    if added:
        yield f"Add to your op resolver what the model now also uses: {', '.join(added)}."
    if not all(source.builtin(op) for each in source.subgraphs for op in each.operators):
        yield "Any scratch or data that the custom operators ask for comes on top of these sizes."


def _choose(memory: MemoryPlan, target: str, original: _Candidate) -> _Candidate:
    source = original.file
    is_custom = not all(source.builtin(op) for each in source.subgraphs for op in each.operators)
    if is_custom and _has_foreign_plan(source):
        # The operators of an accelerator's compiler, such as Vela, rely on its addresses.
        note = "The model has custom operators and another tool's plan, which they may rely on."
        return replace(original, note=f"{note} It is written unchanged.")
    model, offsets = planned_model(source, memory)
    planned = _Candidate.of(file_bytes(metadata.with_plan(model, offsets, target), source))
    rival = min(_rivals(original, target), key=lambda each: each.footprint.total_bytes)
    # Without our plan, the tensors that the user asked to keep would not be.
    is_wanted = planned.footprint.improves_on(rival.footprint) or memory.graph.kept
    return planned if is_wanted else rival


def _has_foreign_plan(file: TfliteFile) -> bool:
    return metadata.PLAN_ENTRY in file.metadata and metadata.planned_for(file) is None


def _rivals(original: _Candidate, target: str) -> Iterator[_Candidate]:
    """What our plan must improve on: the file's own plan if it suits the target, and none."""
    source = original.file
    note = "A plan can't make this model's arena smaller, so it is written without one."
    if metadata.PLAN_ENTRY not in source.metadata:
        yield replace(original, note=note)
        return
    if metadata.planned_for(source) in (None, "tflm", target):
        kept = "The plan that the model already has is no larger, so it is written unchanged."
        unverified = " That plan is another tool's, and was not verified."
        yield replace(original, note=kept + unverified * _has_foreign_plan(source))
    yield _Candidate.of(file_bytes(metadata.without_plan(source.model), source), note)


def _check_budget(options: Options, found: Footprint) -> None:
    budget = options.budget
    if isinstance(budget, int) and found.total_bytes > budget:
        raise BudgetError(
            f"the model needs {found.total_bytes:,} bytes once it is written (a head of "
            f"{found.head_bytes:,} and a tail of up to {found.tail_bytes:,}), which is over the "
            f"budget of {budget:,}. Try --budget min, or raise the budget."
        )


def _operator_kinds(file: TfliteFile) -> set[str]:
    return {file.operator_name(op) for each in file.subgraphs for op in each.operators}


def _measured(original: _Candidate, chosen: _Candidate) -> tuple[Sizes, Sizes]:
    distinct = [original] if chosen.file is original.file else [original, chosen]
    with ThreadPoolExecutor() as pool:
        found = list(
            pool.map(lambda each: measure(bytes(each.file.data), each.footprint), distinct)
        )
    return found[0], found[-1]

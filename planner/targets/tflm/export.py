"""Exporting a plan for TFLM: a drop-in .tflite file that never needs more than the original."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ir.errors import BudgetError, InputError, MissingToolError, UnsupportedError
from passes.plan import MemoryPlan
from planner.formats.files import write_atomically
from planner.formats.model import Model
from planner.formats.options import Options
from planner.formats.tflite.file import TfliteFile, blaming, source_file
from planner.formats.tflite.saving import file_bytes
from planner.targets.tflm import c_array, metadata
from planner.targets.tflm.footprint import Footprint, footprint
from planner.targets.tflm.probe import ArenaSizes, measure
from planner.targets.tflm.scratch import DETECTION
from planner.targets.tflm.writer import planned_model

_MEASURED_LARGER = "With a plan, the model was measured to need more, so it is written unchanged."


@dataclass(frozen=True)
class TflmExport:
    planned: bool
    """Whether the file has an offline plan. It has none if no plan helps."""
    before: ArenaSizes
    after: ArenaSizes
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

    def estimate(self) -> ArenaSizes:
        return ArenaSizes(self.footprint.head_bytes, self.footprint.tail_bytes)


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
    before, after, caveats = original.estimate(), chosen.estimate(), []
    if measures:
        try:
            before, after = _measured(original, chosen)
        except (MissingToolError, UnsupportedError) as error:
            caveats.append(str(error))
    if after.exceeds(before) and _may_stay(original.file, options.target) and not memory.graph.kept:
        # Only a custom operator's scratch, which we can't foresee, does this.
        chosen, after = replace(original, note=_MEASURED_LARGER), before
    _check_budget(options, chosen.footprint, after)
    added = tuple(sorted(_operator_kinds(chosen.file) - _operator_kinds(original.file)))
    notes = list(_notes(original.file, chosen, added))
    data = bytes(chosen.file.data)
    for each in filter(None, (array_path, path)):
        is_array = each is array_path or each.suffix in c_array.SUFFIXES
        write_atomically(each, c_array.c_array(data, name, each, notes) if is_array else data)
    if (after.smallest_arena_bytes or 0) > after.total_bytes:
        caveats.append("This model needs more while it starts than the head and the tail together.")
    elif after.smallest_arena_bytes is None and chosen.footprint.needed_bytes > after.total_bytes:
        caveats.append(f"While it starts, it may need {chosen.footprint.needed_bytes:,} bytes.")
    is_planned = metadata.PLAN_ENTRY in chosen.file.metadata
    return TflmExport(is_planned, before, after, added, (*notes, *caveats))


def _notes(source: TfliteFile, chosen: _Candidate, added: tuple[str, ...]) -> Iterator[str]:
    if chosen.note is not None:
        yield chosen.note
    if metadata.planned_for(chosen.file) == "tflm-reference":
        yield metadata.REFERENCE_ONLY
    elif metadata.planned_for(source) == "tflm-reference":
        yield "The input's plan was only for the reference kernels, and has been removed."
    if added:
        yield f"Add to your op resolver what the model now also uses: {', '.join(added)}."
    if _has_custom_operators(source):
        yield "Unless measured, these sizes may lack scratch or data that custom operators ask for."


def _choose(memory: MemoryPlan, target: str, original: _Candidate) -> _Candidate:
    source = original.file
    if reason := _reason_to_leave(source):
        return replace(original, note=f"{reason} It is written unchanged.")
    model, offsets = planned_model(source, memory)
    planned = _Candidate.of(file_bytes(metadata.with_plan(model, offsets, target), source))
    rival = min(_rivals(original, target), key=lambda each: each.footprint.total_bytes)
    # Without our plan, the tensors that the user asked to keep would not be.
    is_wanted = planned.footprint.improves_on(rival.footprint) or memory.graph.kept
    return planned if is_wanted else rival


def _reason_to_leave(file: TfliteFile) -> str | None:
    """Why moving the file's tensors could change its results."""
    if _has_custom_operators(file) and _has_foreign_plan(file):
        # The operators of an accelerator's compiler, such as Vela, rely on its addresses.
        return "The model has custom operators and another tool's plan, which they may rely on."
    for subgraph in file.subgraphs:
        detections = (op for op in subgraph.operators if file.operator_name(op) == DETECTION)
        if any(not subgraph.tensors[index].shape for op in detections for index in op.outputs):
            return (
                f"The results of the model's {DETECTION} have no shapes, so TensorFlow Lite Micro "
                "writes past their ends. Give them their shapes, and export the model again."
            )
    return None


def _may_stay(file: TfliteFile, target: str) -> bool:
    """Whether the file is safe for the target as it is."""
    return metadata.planned_for(file) in (None, "tflm", target)


def _has_custom_operators(file: TfliteFile) -> bool:
    return not all(file.builtin(op) for each in file.subgraphs for op in each.operators)


def _has_foreign_plan(file: TfliteFile) -> bool:
    return metadata.PLAN_ENTRY in file.metadata and metadata.planned_for(file) is None


def _rivals(original: _Candidate, target: str) -> Iterator[_Candidate]:
    """What our plan must improve on: the file's own plan if it suits the target, and none."""
    source = original.file
    note = "A plan can't make this model's arena smaller, so it is written without one."
    if metadata.PLAN_ENTRY not in source.metadata:
        yield replace(original, note=note)
        return
    if _may_stay(source, target):
        kept = "The plan that the model already has is no larger, so it is written unchanged."
        unverified = " That plan is another tool's, and was not verified."
        yield replace(original, note=kept + unverified * _has_foreign_plan(source))
    yield _Candidate.of(file_bytes(metadata.without_plan(source.model), source), note)


def _check_budget(options: Options, expected: Footprint, found: ArenaSizes) -> None:
    budget, needed = options.budget, max(expected.needed_bytes, found.smallest_arena_bytes or 0)
    if isinstance(budget, int) and needed > budget:
        raise BudgetError(
            f"the model needs up to {needed:,} bytes to start and run once it is written (its head "
            f"is {found.head_bytes:,} and its tail {found.tail_bytes:,}), which is over the "
            f"budget of {budget:,}. Try --budget min, or raise the budget."
        )


def _operator_kinds(file: TfliteFile) -> set[str]:
    return {file.operator_name(op) for each in file.subgraphs for op in each.operators}


def _measured(original: _Candidate, chosen: _Candidate) -> tuple[ArenaSizes, ArenaSizes]:
    distinct = [original] if chosen.file is original.file else [original, chosen]
    with ThreadPoolExecutor() as pool:
        found = list(
            pool.map(lambda each: measure(bytes(each.file.data), each.footprint), distinct)
        )
    return found[0], found[-1]

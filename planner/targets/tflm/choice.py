"""Which file a plan is written as. It never needs more than the original.

A compile counts its budget on the very file that an export then writes.
"""

from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from ir.graph import Graph
from passes.plan import MemoryPlan
from planner.formats.tflite import offline_plan
from planner.formats.tflite.builtins import DETECTION
from planner.formats.tflite.file import TfliteFile, blaming
from planner.formats.tflite.saving import file_bytes, has_outside_data
from planner.targets.tflm.footprint import Footprint, footprint
from planner.targets.tflm.kernels.reference import Library
from planner.targets.tflm.writer import planned_model


@dataclass(frozen=True)
class WrittenFile:
    file: TfliteFile
    footprint: Footprint
    note: str | None = None
    """Why it is written in place of our plan."""


@dataclass(frozen=True, eq=False)
class SourceFile:
    """The model's file, and what it could be written as for one target."""

    file: TfliteFile
    graph: Graph
    """As TFLM runs the file."""
    target: str
    library: Library
    _chosen: MutableMapping[MemoryPlan, WrittenFile] = field(default_factory=WeakKeyDictionary)

    @cached_property
    def original(self) -> WrittenFile:
        return self._candidate(self.file)

    @property
    def may_stay(self) -> bool:
        """Whether the file is safe for the target as it is."""
        return offline_plan.planned_for(self.file) in (None, "tflm", self.target)

    def choose(self, plan: MemoryPlan) -> WrittenFile:
        if plan not in self._chosen:
            with blaming("the model"):
                self._chosen[plan] = self._choose(plan)
        return self._chosen[plan]

    def _choose(self, plan: MemoryPlan) -> WrittenFile:
        if reason := _reason_to_leave(self.file):
            return replace(self.original, note=f"{reason} It is written unchanged.")
        planned = self.planned(plan)
        # Without our plan, the tensors that the user asked to keep would not be.
        is_wanted = planned.footprint.improves_on(self._rival.footprint) or plan.graph.kept
        return planned if is_wanted else self._rival

    def planned(self, plan: MemoryPlan) -> WrittenFile:
        model, offsets = planned_model(self.file, self.graph, plan)
        return self._candidate(
            self.file.edited(offline_plan.with_plan(model, offsets, self.target))
        )

    def encoded(self, file: TfliteFile) -> bytes:
        """Even an unchanged model is written again if it has weights where TFLM doesn't look."""
        if file is self.file and not has_outside_data(file.model):
            return bytes(file.data)
        return file_bytes(file.model, self.file)

    @cached_property
    def unplanned(self) -> TfliteFile:
        if offline_plan.PLAN_ENTRY not in self.file.metadata:
            return self.file
        return self.file.edited(offline_plan.without_plan(self.file.model))

    @cached_property
    def _rival(self) -> WrittenFile:
        return min(self._rivals(), key=lambda each: each.footprint.total_bytes)

    def _rivals(self) -> Iterator[WrittenFile]:
        """What our plan must improve on: the file's own plan if it suits the target, and none."""
        note = "A plan can't make this model's arena smaller, so it is written without one."
        if self.unplanned is self.file:
            yield replace(self.original, note=note)
            return
        if self.may_stay:
            kept = "The plan that the model already has is no larger, so it is written unchanged."
            unverified = " That plan is another tool's, and was not verified."
            yield replace(
                self.original, note=kept + unverified * offline_plan.is_foreign(self.file)
            )
        yield replace(self._candidate(self.unplanned), note=note)

    def _candidate(self, file: TfliteFile) -> WrittenFile:
        return WrittenFile(file, footprint(file, self.library))


def _reason_to_leave(file: TfliteFile) -> str | None:
    """Why moving the file's tensors could change its results."""
    operators = [(each, op) for each in file.subgraphs for op in each.operators]
    if offline_plan.is_foreign(file) and not all(file.builtin(op) for _, op in operators):
        # The operators of an accelerator's compiler, such as Vela, rely on its addresses.
        return "The model has custom operators and another tool's plan, which they may rely on."
    for subgraph, operator in operators:
        results = (subgraph.tensors[index] for index in operator.outputs)
        if file.operator_name(operator) == DETECTION and not all(each.shape for each in results):
            return (
                f"The results of the model's {DETECTION} have no shapes, so TensorFlow Lite Micro "
                "writes past their ends. Give them their shapes, and export the model again."
            )
    return None

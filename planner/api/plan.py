"""The plan that users hold: a verified memory plan, with what it was compiled from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

from ir.graph import Graph, Node
from ir.names import brief
from ir.types import TensorType
from passes.memories.traffic import MemoryUse, memory_uses
from passes.plan import MemoryPlan, Role
from passes.target import Target
from planner.formats.files import PathLike
from planner.formats.model import Model
from planner.formats.options import Options
from planner.formats.plan_file import write_plan
from planner.formats.weights import weight_bytes
from planner.targets import target_of

if TYPE_CHECKING:
    from planner.targets.tflm.target import TflmTarget

_MOST_NAMED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Made by `planner.compile` and `planner.load`. Its fields are internal."""

    memory: MemoryPlan
    model: Model
    """As imported, so that the plan can be checked, exported, and planned again."""
    options: Options
    unshared_bytes: int
    """The arena if every tensor of the model as imported had its own bytes."""
    _load_notes: tuple[str, ...] = ()

    @cached_property
    def bound_target(self) -> Target:
        return target_and_graph(self.model, self.options)[0]

    @property
    def arena_bytes(self) -> int:
        """All the memory that a run writes, apart from state."""
        return self.bound_target.arena_bytes(self.memory)

    @property
    def lower_bound_bytes(self) -> int:
        """No placement of this schedule and sharing needs less."""
        return min(self.memory.lower_bound_bytes, self.arena_bytes)

    @property
    def optimal(self) -> bool:
        """Whether the placement is proved the smallest for this schedule and sharing."""
        return self.memory.optimal

    @property
    def state_bytes(self) -> int:
        return self.memory.state_bytes

    @cached_property
    def weight_bytes(self) -> int:
        """The constants that a run reads. Shared ones count once."""
        return weight_bytes(self.memory.graph)

    @cached_property
    def memories(self) -> tuple[MemoryUse, ...]:
        """With `memories=`, the `name`, `nbytes`, `capacity_bytes` and `traffic_bytes` of each."""
        return memory_uses(self.memory)

    @property
    def target(self) -> str:
        return self.options.target

    @property
    def cpu(self) -> str | None:
        return self.options.cpu

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What the user must know before relying on the plan, such as a guess that was made."""
        found = (
            *self._load_notes,
            *self.model.notes,
            *self.bound_target.notes(self.memory.graph),
            *_float_notes(float_operators_of(self)),
        )
        return tuple(dict.fromkeys(found))

    @property
    def inputs(self) -> dict[str, TensorType]:
        return {tensor.name: tensor.type for tensor in self.memory.graph.inputs}

    @property
    def outputs(self) -> dict[str, TensorType]:
        return {tensor.name: tensor.type for tensor in self.memory.graph.outputs}

    @property
    def heap_tensors(self) -> dict[str, TensorType]:
        """Those outside the arena: strings, objects, and outputs that their kernel allocates."""
        return {
            name: tensor.type
            for memory in self.memory.walk()
            for name, tensor in memory.graph.tensors.items()
            if not tensor.is_constant and memory.buffer_of(tensor).role is Role.HEAP
        }

    def save(self, path: PathLike) -> None:
        """Write one self-contained file. The same plan always gives the same bytes."""
        write_plan(path, self.memory, self.model, self.options, self.unshared_bytes)

    def _repr_html_(self) -> str:
        """What a notebook displays: the report, without the re-plans, which may be slow."""
        from planner.report.from_plan import plan_report
        from planner.report.page import render_frame

        return render_frame(plan_report(self))

    def __repr__(self) -> str:
        steps = len(self.memory.steps)
        return f"<Plan for {self.target}: {steps} steps in {self.arena_bytes:,} bytes>"


def float_operators_of(plan: Plan) -> list[Node]:
    """Those of a quantised model that this planner left in floats."""
    from passes.rewrite.quantise.floats import float_operators

    return [] if target_of(plan.options).keeps_operators else float_operators(plan.memory.graph)


def _float_notes(nodes: list[Node]) -> Iterator[str]:
    if nodes:
        more = f" and {len(nodes) - _MOST_NAMED} more" if len(nodes) > _MOST_NAMED else ""
        names = ", ".join(brief(node.label) for node in nodes[:_MOST_NAMED])
        yield f"The model is quantised, but these operators run in floats: {names}{more}."


def target_and_graph(model: Model, options: Options) -> tuple[Target, Graph]:
    """A tflm target plans the file's own operators, and counts the file that it would write."""
    target = target_of(options)
    if not target.keeps_operators:
        return target, model.graph
    from planner.formats.tflite.file import source_file
    from planner.frontends.tflite import stock_graph

    graph = stock_graph(model)
    return cast("TflmTarget", target).for_file(source_file(model), graph), graph

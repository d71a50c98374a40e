"""A run of a plan's steps, bound once to its tensors and then executed as a flat list of calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ir.dtypes import DType
from ir.graph import Node, State
from ir.ops.foreign import Custom
from ir.ops.streams import Callback
from ir.ops.tiled import Tiled
from ir.types import TensorType
from passes.plan import Role
from passes.target import LOOP_CONTRACT
from planner.runtime.execute.loops import WatchPiece, bind_loop
from planner.runtime.execute.operator import Operator
from planner.runtime.execute.streams import Stream
from planner.runtime.memory.allocator import TensorAllocator
from planner.runtime.memory.buffers import Tensors
from planner.runtime.memory.statistics import Statistics
from planner.targets.numpy.custom import registered
from planner.targets.numpy.kernel import Kernel, Thunk, kernel_for
from planner.targets.numpy.kernels.control import BindBody, ControlKernel

WatchStep = Callable[[Tensors, int], None]


@dataclass(frozen=True)
class Hooks:
    """How whoever runs the steps follows them."""

    statistics: Statistics
    before_state_write: Thunk = lambda: None
    before_step: WatchStep | None = None
    after_step: WatchStep | None = None
    after_piece: WatchPiece | None = None
    stream: Stream = field(default_factory=Stream)


class Steps:
    """The numpy kernels of some consecutive steps."""

    def __init__(
        self,
        tensors: Tensors,
        steps: range,
        hooks: Hooks,
        bodies_of: Callable[[int], Sequence[BindBody]],
    ) -> None:
        self._tensors, self._memory, self._hooks = tensors, tensors.memory, hooks
        self._calls: list[Thunk] = []
        self._on_callers_memory: list[Operator] = []
        self._on_heap: list[Operator] = []
        self._writes_state = False
        starts, ends = self._heap_events()
        for index in steps:
            self._calls += starts.get(index, ())
            if hooks.before_step:
                self._calls.append(partial(hooks.before_step, tensors, index))
            if not self._memory.steps[index].skipped:
                self._add_operator(index, bodies_of)
            if hooks.after_step:
                self._calls.append(partial(hooks.after_step, tensors, index))
            self._calls += ends.get(index + 1, ())

    def add_state_updates(self) -> None:
        """End by copying each state's next value in, unless it is there already."""
        for state in self._memory.graph.states:
            views = self._memory.views
            if views.get(state.next.name) != views[state.current.name]:
                self._note_state_write()
                self._calls.append(partial(_update, self._tensors, state))

    def run(self) -> None:
        try:
            for call in self._calls:
                call()
        finally:
            for operator in self._on_heap:
                operator._forget()

    def prepare(self) -> None:
        """Bind the kernels to the caller's memory now, and not during the run."""
        for operator in self._on_callers_memory:
            operator._prepare_if_ready()

    def forget_callers_memory(self) -> None:
        for operator in self._on_callers_memory:
            operator._forget()

    def _add_operator(self, index: int, bodies_of: Callable[[int], Sequence[BindBody]]) -> None:
        memory, tensors = self._memory, self._tensors
        node, step = memory.graph.nodes[index], memory.steps[index]
        if isinstance(node.op, Custom):
            operator = _custom(node, node.op, self._hooks.statistics)
        elif isinstance(node.op, Tiled):
            parts = [tensors.roots[each].array for each in step.body_buffers]
            bind = partial(
                bind_loop,
                node.op,
                step.bodies[0],
                parts,
                self._hooks.after_piece,
                self._hooks.stream,
            )
            operator = _operator(node, Kernel(LOOP_CONTRACT, bind))
        elif isinstance(node.op, Callback):
            operator = _operator(node, self._hooks.stream.kernel(node, None))
        else:
            operator = _built_in(node, bodies_of(index) if step.bodies else ())
        operator.bind(
            [tensors[operand.name] for operand in node.operands],
            [tensors[result.name] for result in node.results],
            None if step.scratch is None else tensors.roots[step.scratch],
        )
        written = {memory.buffer_of(result).role for result in node.results}
        roles = written | {memory.buffer_of(t).role for t in node.operands if not t.is_constant}
        if Role.STATE in written:
            self._note_state_write()
        self._calls.append(operator.eval)
        if Role.HEAP in roles:
            self._on_heap.append(operator)
            # Its arrays would keep strings and objects alive past their last use.
            self._calls.append(operator._forget)
        elif Role.INPUT in roles or Role.OUTPUT in roles:
            self._on_callers_memory.append(operator)

    def _note_state_write(self) -> None:
        if not self._writes_state:
            self._writes_state = True
            self._calls.append(self._hooks.before_state_write)

    def _heap_events(self) -> tuple[dict[int, list[Thunk]], dict[int, list[Thunk]]]:
        """The calls that construct heap buffers at their first step, and free them after the last.

        What is read after the last step is freed by the program, once it has been copied out.
        """
        starts: dict[int, list[Thunk]] = {}
        ends: dict[int, list[Thunk]] = {}
        for buffer, root in zip(self._memory.buffers, self._tensors.roots, strict=True):
            if buffer.role is Role.HEAP:
                start = partial(construct, root, self._hooks.statistics)
                starts.setdefault(buffer.lower, []).append(start)
                if buffer.upper < len(self._memory.steps):
                    ends.setdefault(buffer.upper, []).append(root.free)
        return starts, ends


def construct(root: TensorAllocator, statistics: Statistics) -> None:
    """Give a heap buffer its strings or objects. Any other gets its memory from its kernel."""
    if root.type.dtype is not DType.UINT8 and not root.is_bound:
        root.allocate(statistics)


def _custom(node: Node, op: Custom, statistics: Statistics) -> Operator:
    definition = registered(op.name)
    return Operator(
        node.label,
        dict(zip(definition.inputs, node.operand_types, strict=True)),
        dict(zip(definition.outputs, node.result_types, strict=True)),
        definition.kernel,
        scratch_bytes=definition._scratch(node),
        attributes={each.name: each.value for each in op.attributes},
        allocates=definition.allocates,
        statistics=statistics,
    )


def _built_in(node: Node, bodies: Sequence[BindBody]) -> Operator:
    kernel = kernel_for(node)
    if isinstance(kernel, ControlKernel):
        kernel = Kernel(kernel.contract, partial(kernel.bind_bodies, bodies))
    return _operator(node, kernel)


def _operator(node: Node, kernel: Kernel) -> Operator:
    return Operator(
        node.label,
        _by_position(node.operand_types),
        _by_position(node.result_types),
        kernel,
        scratch_bytes=kernel.contract.least_scratch_bytes,
    )


def _by_position(types: Sequence[TensorType]) -> dict[str, TensorType]:
    return {str(index): type_ for index, type_ in enumerate(types)}


def _update(tensors: Tensors, state: State) -> None:
    np.copyto(tensors.array(state.current.name), tensors.array(state.next.name))

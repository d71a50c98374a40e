"""A memory plan bound to one arena: its inputs in, its steps, and its outputs out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ir.dims import Symbol
from ir.dtypes import Array, pack
from ir.errors import InputError, VerificationError
from ir.graph import Graph, Tensor
from ir.ops.control import measured_within
from ir.types import TensorType
from passes.plan import MemoryPlan, Role
from passes.target import Target
from planner.runtime.execute.dims import specialised
from planner.runtime.execute.loops import piece_watcher
from planner.runtime.execute.steps import Hooks, Steps, construct
from planner.runtime.execute.streams import array_mover
from planner.runtime.memory.arrays import fresh_copy, transfer
from planner.runtime.memory.buffers import Tensors, bind_buffers
from planner.runtime.memory.region import Region
from planner.targets.numpy.kernel import Thunk, kernel_for
from planner.targets.numpy.kernels.control import BindBody
from planner.targets.shared.executor import Executes

CACHED_SHAPES = 8
"""How many values of the bounded dimensions stay bound."""

Dims = Mapping[str, int]
Kept = dict[str, tuple[Array, TensorType]]


@dataclass(frozen=True)
class _Phase:
    """The steps up to the next one that measures a dimension, for the dimensions known so far."""

    tensors: Tensors
    steps: Steps | None
    """None if the target runs the plan by itself."""
    run: Thunk


class Program:
    def __init__(
        self,
        memory: MemoryPlan,
        target: Target,
        parts: Sequence[Region],
        state: Region,
        hooks: Hooks,
    ) -> None:
        self._memory, self._target, self._hooks = memory, target, hooks
        self._parts, self._state = parts, state
        self._roots = bind_buffers(memory, parts, state)
        nodes = enumerate(memory.graph.nodes)
        self._measuring = [index for index, node in nodes if node.op.measured_dims()]
        self._phases: dict[tuple[object, ...], _Phase] = {}
        self._heap = [self._roots[index] for index in self._buffers_in(Role.HEAP)]
        self._callers = self._buffers_in(Role.INPUT, Role.OUTPUT)
        self._inputs: Sequence[Array] = ()
        self._outputs: Sequence[Array | None] = ()
        self._dims: Dims = {}
        graph = memory.graph
        self._copied_in = [i for i, t in enumerate(graph.inputs) if not self._is_in(t, Role.INPUT)]
        self._copied_out = list(range(len(graph.outputs)))

    def prepare(self, dims: Dims) -> Tensors:
        """Verify and bind for these dimensions, unless that is done. Nothing is written."""
        if dims != self._dims:
            self.detach()
        self._first = self._phase(0, dims)
        self._dims = dims
        return self._first.tensors

    def attach(self, inputs: Sequence[Array], outputs: Sequence[Array | None]) -> None:
        """Say which arrays the next executions read and write. Nothing is written.

        An output whose shape isn't known yet is None. Unchanged memory isn't bound again.
        """
        self._inputs, self._outputs = inputs, outputs
        if not self._callers:
            return
        regions = {index: self._callers_region(index) for index in self._callers}
        if any(self._roots[index].region != region for index, region in regions.items()):
            self._forget_callers_memory()
            for index, region in regions.items():
                self._roots[index].import_memory(region)
        self._copied_out = [i for i in range(len(outputs)) if not self._is_written_directly(i)]
        if self._first.steps:
            self._first.steps.prepare()

    def detach(self) -> None:
        """Let go of the caller's arrays."""
        self._inputs = self._outputs = ()
        self._forget_callers_memory()
        for index in self._callers:
            self._roots[index].free()

    def execute(self, kept: Kept | None = None) -> list[Array | None]:
        """One run, and its outputs. `kept` gets the kept tensors, copied if not in the arena."""
        try:
            self._copy_in(self._first.tensors)
            tensors = self._run_phases()
            if kept is not None:
                for tensor in tensors.memory.graph.kept:
                    array = tensors.array(tensor.name)
                    stays = self._is_in(tensor, Role.ARENA)
                    kept[tensor.name] = (array if stays else array.copy(), tensor.type)
            return [] if self._hooks.stream.move else self._copy_out(tensors)
        finally:
            for root in self._heap:
                root.free()

    def _run_phases(self) -> Tensors:
        phase, dims = self._first, self._dims
        phase.run()
        for position, index in enumerate(self._measuring, start=1):
            dims = {**dims, **self._measure(phase.tensors, index)}
            earlier, phase = phase, self._phase(position, dims)
            _require_unmoved(earlier.tensors.memory, phase.tensors.memory, index)
            phase.run()
        return phase.tensors

    def _measure(self, tensors: Tensors, index: int) -> Dims:
        node = tensors.memory.graph.nodes[index]
        measure = kernel_for(node).measure
        assert measure is not None
        sizes = measure([tensors[operand.name].array for operand in node.operands])
        dims = self._memory.graph.nodes[index].op.measured_dims()
        return {
            dim.name: _within(dim, size, node.label) for dim, size in zip(dims, sizes, strict=True)
        }

    def _phase(self, position: int, dims: Dims) -> _Phase:
        key = (position, *sorted(dims.items()))
        phase = self._phases.pop(key, None) or self._bind(position, dims)
        self._phases[key] = phase
        if len(self._phases) > CACHED_SHAPES * (len(self._measuring) + 1):
            del self._phases[next(iter(self._phases))]
        return phase

    def _bind(self, position: int, dims: Dims) -> _Phase:
        if isinstance(self._target, Executes):
            return self._bind_native(self._target, dims)
        tensors = Tensors(specialised(self._memory, dims, self._target), self._roots)
        edges = [0, *self._measuring, len(self._memory.steps)]
        bodies_of = partial(self._bodies, tensors.memory, dims)
        steps = Steps(tensors, range(*edges[position : position + 2]), self._hooks, bodies_of)
        if position == len(self._measuring):
            steps.add_state_updates()
        return _Phase(tensors, steps, steps.run)

    @cached_property
    def _ends(self) -> MemoryPlan:
        """Of the plan, only what a run's caller sees. It costs little to specialise."""
        whole = self._memory
        graph = Graph(whole.graph.inputs, (), whole.graph.outputs, kept=whole.graph.kept)
        views = {name: whole.views[name] for name in graph.tensors if name in whole.views}
        return replace(whole, graph=graph, views=views, steps=())

    def _bind_native(self, target: Executes, dims: Dims) -> _Phase:
        built, hooks = self._memory, self._hooks
        if built.dims and target.serves_every_size(built):
            memory = (built if hooks.after_step else self._ends).specialise(dims)
        else:
            memory = built = specialised(built, dims, self._target)
        tensors, execute = Tensors(memory, self._roots), target.executor(built)
        sizes = [dims[dim.name] for dim in built.dims]
        parts = [each.typed("uint8", each.nbytes) for each in self._parts]
        state = self._state.typed("uint8", memory.state_bytes)
        inputs = memory.graph.inputs if memory.boundary.caller_inputs else ()
        outputs = memory.graph.outputs if memory.boundary.caller_outputs else ()

        def run() -> None:
            read, written = ([tensors[t.name].array for t in each] for each in (inputs, outputs))
            move = None
            if memory.boundary.streams:
                homes = map(self._is_home, range(len(written)))
                taken = [
                    each if is_home else None for each, is_home in zip(written, homes, strict=True)
                ]
                move = hooks.stream.move or array_mover(read, taken)
            hooks.before_state_write()
            steps = range(len(built.steps))
            if hooks.before_step is None or hooks.after_step is None:
                execute(parts, state, read, written, steps, sizes, None, move)
                return
            for index in steps:
                hooks.before_step(tensors, index)
                watch = hooks.after_piece and piece_watcher(tensors, index, hooks.after_piece)
                execute(parts, state, read, written, range(index, index + 1), sizes, watch, move)
                hooks.after_step(tensors, index)

        return _Phase(tensors, None, run)

    def _bodies(self, fixed: MemoryPlan, dims: Dims, index: int) -> list[BindBody]:
        step = fixed.steps[index]
        buffers = (fixed.buffers[each] for each in step.body_buffers)
        parts = [self._parts[b.memory].part(fixed.offset_in_part(b), b.nbytes) for b in buffers]
        # A body that measures a dimension must still have it to specialise.
        pairs = zip(self._memory.steps[index].bodies, step.bodies, strict=True)
        plans = (free if measured_within(free.graph) else bound for free, bound in pairs)
        hooks = Hooks(self._hooks.statistics)
        return [partial(_bind_body, plan, self._target, parts, hooks, dims) for plan in plans]

    def _callers_region(self, index: int) -> Region:
        buffer, graph = self._memory.buffers[index], self._memory.graph
        if buffer.role is Role.INPUT:
            array, dtype = self._inputs[buffer.offset], graph.inputs[buffer.offset].type.dtype
            stored = array if array.dtype == dtype.storage else pack(array, dtype)
            # Feeds are checked to need no copy. A constant that a body captures may need one.
            return Region.borrow(np.require(stored, requirements=["C", "A"]))
        if self._is_written_directly(buffer.offset):
            return Region.borrow(self._outputs[buffer.offset])
        root = self._roots[index]
        return Region.allocate(root.type.nbytes // root.type.itemsize, root.type.dtype)

    def _is_written_directly(self, index: int) -> bool:
        array, storage = self._outputs[index], self._memory.graph.outputs[index].type.dtype.storage
        return self._is_home(index) and array is not None and array.dtype == storage

    def _is_home(self, index: int) -> bool:
        """Whether the plan writes this output's memory. It doesn't for an input or a repeat."""
        tensor = self._memory.graph.outputs[index]
        return self._is_in(tensor, Role.OUTPUT) and self._memory.buffer_of(tensor).offset == index

    def _copy_in(self, tensors: Tensors) -> None:
        for index in self._copied_in:
            tensor = self._memory.graph.inputs[index]
            if self._heap:
                construct(tensors[tensor.name].root, self._hooks.statistics)
            transfer(tensors.array(tensor.name), self._inputs[index], tensor.type.dtype)

    def _copy_out(self, tensors: Tensors) -> list[Array | None]:
        outputs = list(self._outputs)
        for index in self._copied_out:
            output, given = tensors.memory.graph.outputs[index], outputs[index]
            if given is None:
                outputs[index] = fresh_copy(tensors.array(output.name), output.type)
            else:
                transfer(given, tensors.array(output.name), output.type.dtype)
        return outputs

    def _forget_callers_memory(self) -> None:
        for phase in self._phases.values() if self._callers else ():
            if phase.steps:
                phase.steps.forget_callers_memory()

    def _is_in(self, tensor: Tensor, role: Role) -> bool:
        return not tensor.is_constant and self._memory.buffer_of(tensor).role is role

    def _buffers_in(self, *roles: Role) -> list[int]:
        return [i for i, buffer in enumerate(self._memory.buffers) if buffer.role in roles]


def _bind_body(
    memory: MemoryPlan,
    target: Target,
    parts: Sequence[Region],
    hooks: Hooks,
    dims: Dims,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    own: Dims | None = None,
) -> Thunk:
    program = Program(memory, target, parts, parts[0].part(0, 0), hooks)
    program.prepare({**dims, **(own or {})})
    program.attach(inputs, outputs)
    return program.execute


def _within(dim: Symbol, size: int, label: str) -> int:
    if not dim.low <= size <= dim.high:
        raise InputError(
            f"{label} found {dim.name} to be {size}, outside its bounds {dim.low}..{dim.high}. "
            "Check the inputs, or compile with wider bounds."
        )
    return int(size)


def _require_unmoved(earlier: MemoryPlan, later: MemoryPlan, index: int) -> None:
    """Each plan is verified alone, so a run may change plans only if they agree on its past."""
    for name, tensor in later.graph.tensors.items():
        is_past = later.graph.producers.get(tensor, -1) < index and not tensor.is_constant
        if is_past and earlier.views[name] != later.views[name]:
            raise VerificationError(
                f"where {name} is depends on a dimension that is measured later, at step {index}. "
                "Compile the model with --without concat."
            )

"""What users run a plan with."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir.dtypes import Array
from ir.errors import BusyError, InputError, StorageError
from ir.graph import Graph, Tensor
from ir.names import did_you_mean
from ir.ops.control import measured_within
from ir.rewrite import symbols_in
from planner.api.plan import Plan
from planner.formats.files import PathLike
from planner.runtime.execute import boundary
from planner.runtime.execute.dims import solve_dims
from planner.runtime.execute.npz import read_npz, write_npz
from planner.runtime.execute.program import Kept, Program
from planner.runtime.execute.state import States
from planner.runtime.execute.steps import Hooks
from planner.runtime.execute.streams import Stream, address_space
from planner.runtime.memory.arrays import fresh_copy
from planner.runtime.memory.claims import Claim
from planner.runtime.memory.pool import ArenaPool, leased
from planner.runtime.memory.region import Region, as_region
from planner.runtime.memory.statistics import Statistics
from planner.runtime.runnable import runnable
from planner.targets import target_of
from planner.targets.shared.executor import Move

_UFUNC_BUFFER_ELEMENTS = 1024
"""numpy's default, 8192, takes up to 65 KiB of heap for each strided or broadcast operand."""


@dataclass(frozen=True)
class _Bound:
    """The plan as it is bound to one arena."""

    arena: Region
    version: int
    program: Program
    claim: Claim


class Runtime:
    """Runs a plan, one run at a time, in an arena of its own, the caller's, or one from a pool.

    A plan for a target whose kernels don't run here is planned again for the numpy kernels, and
    `arena_bytes` is then that plan's.
    """

    def __init__(self, plan: Plan, arena: Any = None) -> None:
        running = runnable(plan)
        self.plan = plan
        self.arena_bytes = running.arena_bytes
        self.statistics = Statistics()
        """What this runtime allocates or adopts: its own arena, its state, and heap tensors."""
        self._memory, self._target = running.memory, target_of(running.options)
        self._alignments = boundary.callers_alignments(self._memory, self._target)
        self._measured = _measured_outputs(self._memory.graph)
        self._states = States(self._memory, self.statistics)
        self._stream = Stream()
        self._in_use = threading.Lock()
        self._bound: dict[int, _Bound] = {}
        self._kept: Kept = {}
        self._last: _Bound | None = None
        self._owns_arena = arena is None
        if arena is None:
            arena = Region.allocate(self.arena_bytes, statistics=self.statistics)
        self._arena = arena if isinstance(arena, ArenaPool) else as_region(arena)
        if isinstance(self._arena, ArenaPool):
            self._require_size(self._arena.arena_bytes)
        else:
            self._bind(self._arena)

    def run(
        self, feeds: Mapping[str, Any], out: Mapping[str, Any] | None = None
    ) -> dict[str, Array]:
        """The outputs by name, in the model's order. Those in `out` are written into its arrays."""
        graph = self._memory.graph
        boundary.require_names(feeds, (tensor.name for tensor in graph.inputs), "input", every=True)
        inputs = [
            boundary.typed_array(feeds[tensor.name], tensor.type.dtype, f"input {tensor.name}")
            for tensor in graph.inputs
        ]
        results = self._run(inputs, out, None)
        named = dict(zip((tensor.name for tensor in graph.outputs), results, strict=True))
        return {name: array for name, array in named.items() if array is not None}

    def run_stream(
        self,
        read: Callable[[str, int, memoryview], object],
        write: Callable[[str, int, memoryview], object],
        shapes: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        """Run a plan that was compiled with `io="stream"`, with no input or output ever whole.

        `read(name, offset, into)` fills `into` with the bytes of that input from `offset` on, and
        `write(name, offset, data)` takes those of an output. Neither may keep its bytes. `shapes`
        has that of each input with a bounded dimension.
        """
        graph = self._memory.graph
        if not self._memory.boundary.streams:
            raise InputError('the plan is no stream. Compile it with io="stream", or call run().')
        if not callable(read) or not callable(write):
            raise InputError("run_stream takes two functions, read and write. Give both.")
        shapes = {} if shapes is None else shapes
        boundary.require_names(shapes, (each.name for each in graph.inputs), "input", every=False)
        inputs = [address_space(boundary.shaped(each, shapes)) for each in graph.inputs]

        def move(is_input: bool, index: int, offset: int, data: memoryview) -> None:
            call, tensors = (read, graph.inputs) if is_input else (write, graph.outputs)
            call(tensors[index].name, offset, data)

        self._run(inputs, None, move)

    def _run(
        self, inputs: list[Array], out: Mapping[str, Any] | None, move: Move | None
    ) -> list[Array | None]:
        graph = self._memory.graph
        with self._alone(), leased(self._arena) as arena, arena._locked():
            self._states.require_whole()
            self._stream.move = move
            dims = solve_dims(graph.inputs, inputs, self._states.lengths())
            bound = self._bind(arena)
            fixed = bound.program.prepare(dims).memory.graph
            outputs = self._output_arrays(fixed, {} if out is None else out)
            self._check_memory(arena, inputs, outputs)
            with bound.claim:
                return self._execute(bound, inputs, outputs, stays_attached=out is not None)

    def read(self, name: str) -> Array:
        """A copy of a tensor that the plan keeps, as the last run left it."""
        kept = [tensor.name for tensor in self._memory.graph.kept]
        if name not in kept:
            raise InputError(
                f"the plan doesn't keep {name!r}. Compile it with keep=[{name!r}]."
                + did_you_mean(str(name), kept)
            )
        with self._alone():
            if name not in self._kept:
                raise InputError(f"{name} has no value now. Call run() first.")
            if self._last is None:
                return fresh_copy(*self._kept[name])
            if self._last.version == self._last.arena._version:
                with self._last.claim as is_intact:
                    if is_intact:
                        return fresh_copy(*self._kept[name])
            self._kept = {}
            raise StorageError(f"another user of the arena has overwritten {name}. Read it sooner.")

    def read_state(self) -> dict[str, Array]:
        """A copy of each state, by name."""
        with self._alone():
            return self._states.read()

    def set_state(self, values: Mapping[str, Any]) -> None:
        """Replace some or all of the states. If one is refused, none changes."""
        with self._alone():
            self._states.write(values)

    def reset_state(self) -> None:
        with self._alone():
            self._states.reset()

    def save_state(self, path: PathLike) -> None:
        """Write every state to an .npz file."""
        write_npz(path, self.read_state())

    def load_state(self, path: PathLike) -> None:
        self.set_state(read_npz(path, self._states.types, "state"))

    def __repr__(self) -> str:
        return f"<Runtime in {self.arena_bytes:,} bytes for {self.plan!r}>"

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._in_use.acquire(blocking=False):
            raise BusyError(
                "this runtime is in use by another run. Give each thread its own Runtime: "
                "they share the plan's weights, and may share an ArenaPool."
            )
        try:
            yield
        finally:
            self._in_use.release()

    def _hooks(self) -> Hooks:
        return Hooks(self.statistics, self._states.begin_update, stream=self._stream)

    def _bind(self, arena: Region) -> _Bound:
        bound = self._bound.get(id(arena))
        if bound is None or bound.version != arena._version or arena.nbytes < self.arena_bytes:
            self._check_arena(arena)
            cut = [arena.part(each.start, len(each)) for each in self._memory.parts[1:]]
            program = Program(
                self._memory, self._target, [arena, *cut], self._states.region, self._hooks()
            )
            if not self._memory.dims:
                program.prepare({})
            claim = Claim(arena, self.arena_bytes, remembers=bool(self._memory.graph.kept))
            bound = self._bound[id(arena)] = _Bound(arena, arena._version, program, claim)
        return bound

    def _execute(
        self, bound: _Bound, inputs: list[Array], outputs: list[Array | None], stays_attached: bool
    ) -> list[Array | None]:
        program, kept = bound.program, Kept()
        self._kept = {}
        try:
            with np.errstate(all="ignore"):
                np.setbufsize(_UFUNC_BUFFER_ELEMENTS)
                program.attach(inputs, outputs)
                results = program.execute(kept)
        finally:
            # Whoever gives `out` is likely to give the same arrays again, which then stay bound.
            if not (stays_attached and self._alignments):
                program.detach()
        self._states.is_torn = False
        self._kept, self._last = kept, bound
        if isinstance(self._arena, ArenaPool):
            self._kept = {name: (array.copy(), type_) for name, (array, type_) in kept.items()}
            self._last = None
        return results

    def _output_arrays(self, graph: Graph, out: Mapping[str, Any]) -> list[Array | None]:
        boundary.require_names(out, (each.name for each in graph.outputs), "output", every=False)
        arrays: dict[str, Array | None] = {}
        for tensor in dict.fromkeys(graph.outputs):
            name = tensor.name
            if name in self._measured and name in out:
                raise InputError(
                    f"the shape of output {name} depends on data. Leave it out of out."
                )
            if name in out:
                arrays[name] = boundary.output_array(out[name], tensor)
            elif name in self._measured:
                arrays[name] = None
            elif self._stream.move:
                arrays[name] = address_space(tensor.type)
            else:
                arrays[name] = boundary.new_array(tensor.type, self._alignments.get(name, 1))
        return [arrays[tensor.name] for tensor in graph.outputs]

    def _check_memory(
        self, arena: Region, inputs: list[Array], outputs: list[Array | None]
    ) -> None:
        read = self._labelled("input", self._memory.graph.inputs, inputs)
        written = self._labelled("output", self._memory.graph.outputs, outputs)
        if not self._owns_arena:
            boundary.require_outside(arena, self.arena_bytes, read + written)
        # Inputs that are copied into the arena have all been read before any output is written.
        boundary.require_apart(written, read if self._memory.boundary.caller_inputs else [])

    def _labelled(
        self, role: str, tensors: Sequence[Tensor], arrays: Sequence[Array | None]
    ) -> list[tuple[str, Array]]:
        """The arrays with their names for messages, each fit to be used in place if it is."""
        labelled = {}
        for tensor, array in zip(tensors, arrays, strict=True):
            if array is not None:
                labelled[label := f"{role} {tensor.name}"] = array
                if tensor.name in self._alignments:
                    boundary.require_bindable(array, self._alignments[tensor.name], label)
        return list(labelled.items())

    def _check_arena(self, arena: Region) -> None:
        self._require_size(arena.nbytes)
        alignment = self._target.alignment
        if not arena.is_writable:
            raise StorageError("the arena is read-only. Give a writable buffer.")
        if self.arena_bytes and arena.address % alignment:
            raise StorageError(
                f"the arena is misaligned: it starts {arena.address % alignment} byte(s) past a "
                f"multiple of {alignment}. Use planner.Region.allocate({self.arena_bytes})."
            )

    def _require_size(self, nbytes: int) -> None:
        if nbytes < self.arena_bytes:
            replanned = f" with numpy's kernels in place of {self.plan.target}'s"
            raise StorageError(
                f"the arena has {nbytes} bytes, but the plan needs {self.arena_bytes}"
                f"{'' if self._memory is self.plan.memory else replanned}. Give one of that size."
            )


def _measured_outputs(graph: Graph) -> set[str]:
    """The outputs whose shapes are known only after a run."""
    measured = set(measured_within(graph))
    return {tensor.name for tensor in graph.outputs if measured & set(symbols_in(tensor))}

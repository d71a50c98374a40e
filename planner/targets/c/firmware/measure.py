"""Running a plan's exported C on an emulated board, through its public functions."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ir.dtypes import Array
from ir.types import TensorType
from passes.plan import MemoryPlan, Role
from planner.targets.c.firmware.emulator import Emulator, board_file
from planner.targets.c.generate import model_files


@dataclass(frozen=True)
class Measurement:
    results: Sequence[Mapping[str, Array]]
    """For each run, its outputs and the kept tensors that are in the arena."""
    instructions: int
    """Of the longest run."""
    stack_bytes: int
    static_bytes: int
    """The arena, the state, the caller's inputs and outputs, and the C library's variables."""
    flash_bytes: int
    """Of the whole firmware, with its start-up code."""

    @property
    def ram_bytes(self) -> int:
        return self.static_bytes + self.stack_bytes


def measure(
    memory: MemoryPlan,
    emulator: Emulator,
    runs: Sequence[Mapping[str, Array]],
    dims: Sequence[Mapping[str, int]] = (),
) -> Measurement:
    """For consecutive runs, each with valid inputs, on a plan that was made for this CPU.

    `dims` has each run's bounded dimensions, if the plan has any.
    """
    dims = dims or [{}] * len(runs)
    graph = memory.graph
    kept = {
        index: tensor
        for index, tensor in enumerate(graph.kept)
        if not tensor.is_constant and memory.buffer_of(tensor).role is Role.ARENA
    }
    lists = {"INPUTS": range(len(graph.inputs)), "OUTPUTS": range(len(graph.outputs)), "KEPT": kept}
    lists["MEMORIES"] = range(len(memory.memories))
    lines = [f"#define {n}(X) {' '.join(f'X({i})' for i in each)}" for n, each in lists.items()]
    lines += [f"#define RUNS {len(runs)}", *["#define CALLER_IO"] * memory.boundary.caller_inputs]
    lines += ["#define STREAM_IO"] * memory.boundary.streams
    rows = (", ".join(str(each[d.name] * d.as_given[1]) for d in memory.dims) for each in dims)
    lines.append(f"#define DIMS_OF_RUNS {', '.join(f'{{{row}}}' for row in rows)}")
    sources = {
        **model_files(memory, "model", emulator.cpu),
        "main.c": board_file("main.c"),
        "tensors.h": "\n".join([*lines, ""]),
    }
    given = (
        np.asarray(feeds[tensor.name], tensor.type.dtype.numpy).tobytes()
        for feeds in runs
        for tensor in graph.inputs
    )
    done = emulator.run(sources, b"".join(given))
    output, written = io.BytesIO(done.output), [*graph.outputs, *kept.values()]
    return Measurement(
        [{t.name: _read(output, t.type.substitute(each)) for t in written} for each in dims],
        max(done.instructions),
        *(done.figures[name][0] for name in ("stack", "statics", "flash")),
    )


def _read(file: io.BytesIO, kind: TensorType) -> Array:
    return np.ndarray(kind.static_shape, kind.dtype.numpy, file.read(kind.nbytes))

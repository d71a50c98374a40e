"""Running a plan's exported C on an emulated board, through its public functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ir.dtypes import Array
from ir.graph import Tensor
from passes.plan import MemoryPlan, Space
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
    memory: MemoryPlan, emulator: Emulator, runs: Sequence[Mapping[str, Array]]
) -> Measurement:
    """For consecutive runs, each with valid inputs, on a plan that was made for this CPU."""
    graph = memory.graph
    kept = {
        index: tensor
        for index, tensor in enumerate(graph.kept)
        if not tensor.is_constant and memory.buffer_of(tensor).space is Space.ARENA
    }
    lists = {"INPUTS": range(len(graph.inputs)), "OUTPUTS": range(len(graph.outputs)), "KEPT": kept}
    lists["MEMORIES"] = range(len(memory.memories))
    lines = [f"#define {n}(X) {' '.join(f'X({i})' for i in each)}" for n, each in lists.items()]
    lines += [f"#define RUNS {len(runs)}", *["#define CALLER_IO"] * memory.boundary.caller_inputs]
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
    size, written = len(done.output) // len(runs), [*graph.outputs, *kept.values()]
    return Measurement(
        [_arrays(done.output[run * size :][:size], written) for run in range(len(runs))],
        max(done.instructions),
        *(done.figures[name][0] for name in ("stack", "statics", "flash")),
    )


def _arrays(data: bytes, tensors: Sequence[Tensor]) -> dict[str, Array]:
    found, start = {}, 0
    for tensor in tensors:
        kind = tensor.type
        found[tensor.name] = np.ndarray(kind.static_shape, kind.dtype.numpy, data, start)
        start += kind.nbytes
    return found

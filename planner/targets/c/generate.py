"""The C files of one planned model."""

from collections.abc import Iterable, Iterator
from itertools import chain

from ir.dtypes import Array
from passes.plan import MemoryPlan
from passes.settings import Progress, silent
from planner.targets.c.api import api_values
from planner.targets.c.header import tensor_macros
from planner.targets.c.kernel import Stage
from planner.targets.c.options import ExportOptions
from planner.targets.c.program import delivery_stages, reset_stages, run_stages
from planner.targets.c.sources import filled, given_name, library_files, shared_library
from planner.targets.c.syntax import identifier
from planner.targets.c.tables import Tables
from planner.targets.c.weight_files import struct_header, weight_files
from planner.targets.c.weights import Weights
from planner.targets.shared.cpus import Cpu

ALIGNMENT = 8
"""Of the arena and the state: that of the widest element. The vector loads need no more."""

HOST_NAME = "model"


def model_files(memory: MemoryPlan, name: str, cpu: Cpu | None = None) -> dict[str, str]:
    """An export that is all text."""
    files = export_files(memory, name, cpu, ExportOptions("source"), silent)
    return {file: text for file, text in files.items() if isinstance(text, str)}


def export_files(
    memory: MemoryPlan, given: str, cpu: Cpu | None, options: ExportOptions, progress: Progress
) -> dict[str, str | Array]:
    """Everything that `cc *.c` needs, by file name. `given` is the name that the user chose.

    A plan with bounded dimensions must have been proved for all their values.
    """
    name, graph = identifier(given), memory.graph
    weights = Weights(options.is_external)
    macros = tensor_macros(graph, name, weights)
    tables = _tables(name, memory, weights, shared_library(cpu) if options.shared_kernels else None)
    stages = chain(run_stages(memory, cpu, options.yield_every), delivery_stages(memory))
    operators = tables.add("run_calls", _reported(stages, len(memory.steps), progress))
    tables.add("reset_calls", reset_stages(memory))
    api = api_values(memory, name, options, tables.formulas)
    header = filled(
        "model.h",
        name,
        given_name=given_name(given),
        arena_bytes=memory.arena_bytes,
        alignment=ALIGNMENT,
        state_bytes=memory.state_bytes,
        weights_bytes=weights.nbytes,
        input_count=len(graph.inputs),
        output_count=len(graph.outputs),
        operator_count=len(operators),
        tensors=macros,
        **api,
    )
    source = tables.source(
        [name, f"{name}_weights"], filled("api.c", name, library=tables.library, **api), operators
    )
    kernels = library_files(tables.library, tables.kernels, cpu)
    types = [str(each.type) for each in (*graph.inputs, *graph.outputs, *graph.kept)]
    sizes = f"{memory.parts} {memory.state_bytes} {types}"
    progress("laying out the weights")
    return {
        f"{name}.h": header,
        f"{name}.c": source,
        **weight_files(name, weights, options, [source, sizes, *kernels.values()]),
        **kernels,
    }


def host_files(
    memory: MemoryPlan, cpu: Cpu | None = None, weights: Weights | None = None
) -> tuple[dict[str, str], Array]:
    """The same tables and kernels, with the weights as bytes that the entry point is given."""
    return hosted(_tables(HOST_NAME, memory, weights or Weights()), run_stages(memory, cpu), cpu)


def hosted(
    tables: Tables, steps: Iterable[Stage], cpu: Cpu | None = None
) -> tuple[dict[str, str], Array]:
    name, rows = tables.name, []
    for index, stage in enumerate(steps):
        tables.add(f"step{index}", [stage], is_watched=True)
        rows.append(f"    step{index},")
    variable_count = len(tables.formulas.variables)
    entry_point = filled(
        "host.c",
        name,
        steps="\n".join(rows),
        variable_count=variable_count,
        dim_count=tables.formulas.dim_count,
        has_loops=tables.has_loops,
        more=", const int32_t dims[]" * bool(tables.formulas.dim_count)
        + ", int (*watch)(int, ptrdiff_t)" * tables.has_loops,
        memory_count=tables.memories,
    )
    files = {
        f"{name}.c": tables.source([f"{name}_weights"], entry_point),
        f"{name}_weights.h": struct_header(name, tables.weights),
        **library_files(name, tables.kernels, cpu),
    }
    return files, tables.weights.image()


def _tables(name: str, memory: MemoryPlan, weights: Weights, library: str | None = None) -> Tables:
    graph, boundary = memory.graph, memory.boundary
    inputs = len(graph.inputs) if boundary.caller_inputs else 0
    outputs = len(graph.outputs) if boundary.caller_outputs else 0
    inputs, outputs = (1, 0) if boundary.streams else (inputs, outputs)
    return Tables(name, inputs, outputs, memory.dims, weights, library, len(memory.memories))


def _reported(stages: Iterable[Stage], count: int, progress: Progress) -> Iterator[Stage]:
    for index, stage in enumerate(stages):
        progress(f"packing the weights of step {min(index + 1, count)} of {count}")
        yield stage

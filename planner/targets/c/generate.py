"""The C files of one planned model."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ir.dtypes import Array
from ir.errors import VerificationError
from ir.graph import Tensor
from passes.plan import MemoryPlan, Space
from planner.targets.c import weights as layout
from planner.targets.c.kernel import Stage
from planner.targets.c.operands import Memory
from planner.targets.c.program import delivery_stages, operand_of, reset_stages, run_stages
from planner.targets.c.sources import filled, library_files
from planner.targets.c.syntax import array_lines, commented, float_literal, identifier, stored
from planner.targets.c.tables import Tables
from planner.targets.c.weights import Weights
from planner.targets.shared.cpus import Cpu

ALIGNMENT = 8
"""Of the arena and the state: that of the widest element. The vector loads need no more."""

HOST_NAME = "model"


def model_files(memory: MemoryPlan, name: str, cpu: Cpu | None = None) -> dict[str, str]:
    """Everything that `cc *.c` needs, by file name."""
    if memory.boundary.caller_inputs != memory.boundary.caller_outputs:
        raise VerificationError(
            "the plan has only its inputs or only its outputs in the caller's memory, "
            "which the C API can't express. Compile the model again."
        )
    name = identifier(name)
    tables = _tables(name, memory)
    tables.add("run_calls", chain(run_stages(memory, cpu), delivery_stages(memory)))
    tables.add("reset_calls", reset_stages(memory))
    io = "caller" if memory.boundary.caller_inputs else "arena"
    inputs, outputs = memory.graph.inputs, memory.graph.outputs
    if io == "caller":
        checks = [*_checks(name, "input", inputs), *_checks(name, "output", outputs)]
        run = filled("caller.c", name, checks="\n".join(checks))
    else:
        cases = ("\n".join(_cases(memory, each)) for each in (inputs, outputs))
        run = filled("arena.c", name, input_cases=next(cases), output_cases=next(cases))
    declarations = filled(f"{io}.h", name)
    if kept := memory.graph.kept:
        declarations += filled("kept.h", name, count=len(kept))
        run += filled("kept.c", name, cases="\n".join(_cases(memory, kept, optional=True)))
    return {
        f"{name}.h": _header(memory, name, declarations),
        f"{name}.c": tables.source([name, f"{name}_weights"], filled("reset.c", name) + run),
        f"{name}_weights.h": _weights_header(name, tables.weights),
        f"{name}_weights.c": _weights_source(name, tables.weights),
        **library_files(name, tables.kernels, cpu),
    }


def host_files(memory: MemoryPlan, cpu: Cpu | None = None) -> tuple[dict[str, str], Array]:
    """The same tables and kernels, with the weights as bytes that the entry point is given."""
    return hosted(_tables(HOST_NAME, memory), run_stages(memory, cpu), cpu)


def hosted(
    tables: Tables, steps: Iterable[Stage], cpu: Cpu | None = None
) -> tuple[dict[str, str], Array]:
    name, rows = tables.name, []
    for index, stage in enumerate(steps):
        tables.add(f"step{index}", [stage])
        rows.append(f"    step{index},")
    entry_point = filled("host.c", name, steps="\n".join(rows))
    files = {
        f"{name}.c": tables.source([f"{name}_weights"], entry_point),
        f"{name}_weights.h": _weights_header(name, tables.weights),
        **library_files(name, tables.kernels, cpu),
    }
    return files, tables.weights.image()


def _tables(name: str, memory: MemoryPlan) -> Tables:
    graph, boundary = memory.graph, memory.boundary
    inputs = len(graph.inputs) if boundary.caller_inputs else 0
    return Tables(name, inputs, len(graph.outputs) if boundary.caller_outputs else 0)


def _header(memory: MemoryPlan, name: str, entry_points: str) -> str:
    graph = memory.graph
    groups = {"INPUT": graph.inputs, "OUTPUT": graph.outputs, "KEPT": graph.kept}
    tensors = [
        _tensor_macros(f"{name.upper()}_{role}_{index}", tensor)
        for role, group in groups.items()
        for index, tensor in enumerate(group)
    ]
    return filled(
        "model.h",
        name,
        arena_bytes=memory.arena_bytes,
        alignment=ALIGNMENT,
        state_bytes=memory.state_bytes,
        input_count=len(graph.inputs),
        output_count=len(graph.outputs),
        tensors="\n".join(tensors),
        entry_points=entry_points,
    )


def _tensor_macros(prefix: str, tensor: Tensor) -> str:
    lines = [
        f"/* {commented(tensor.name)}: {tensor.type} */",
        f"#define {prefix}_BYTES {tensor.type.nbytes}",
    ]
    quantisation = tensor.type.quantisation
    if quantisation and len(quantisation.scales) == 1:
        lines.append(f"#define {prefix}_SCALE {float_literal(quantisation.scale)}")
        lines.append(f"#define {prefix}_ZERO_POINT ({quantisation.zero_point})")
    return "\n".join([*lines, ""])


def _checks(name: str, role: str, tensors: Sequence[Tensor]) -> Iterator[str]:
    for index, tensor in enumerate(tensors):
        size = f"{name.upper()}_{role.upper()}_{index}_BYTES"
        usable = f"is_usable({role}s[{index}], {size}, {tensor.type.itemsize})"
        yield f"    if (!{role}s || !{usable}) return 2;"


def _cases(memory: MemoryPlan, tensors: Sequence[Tensor], optional: bool = False) -> Iterator[str]:
    """An optional tensor has no case unless it is in the arena."""
    for index, tensor in enumerate(tensors):
        place = operand_of(memory, tensor)
        if optional and place.base != Memory(Space.ARENA):
            continue
        if place.base != Memory(Space.ARENA) or not place.is_dense:
            raise VerificationError(
                f"{tensor.name} is not a dense part of the arena. Compile the model again."
            )
        yield f"    case {index}: return (char *)arena + {place.byte_offset};"


def _weights_header(name: str, weights: Weights) -> str:
    lines, end = [], 0
    for member in weights.members:
        if member.offset > end:
            lines.append(f"    uint8_t gap{member.index}[{member.offset - end}];")
        declaration = f"{stored(member.values)[0]} c{member.index}[{member.values.size}];"
        lines.append(f"    {declaration} /* {commented(member.name)} */")
        end = member.offset + member.values.nbytes
    lines.append(f"    uint8_t spare[{weights.nbytes - end}]; /* vector loads may reach this */")
    return filled("weights.h", name, members="\n".join(lines))


def _weights_source(name: str, weights: Weights) -> str:
    lines = []
    for member in weights.members:
        lines.append(f"    .c{member.index} = {{ /* {commented(member.name)} */")
        lines += [*array_lines(stored(member.values)[1]), "    },"]
    members = "\n".join([*lines, "    .spare = {0},"])
    return filled("weights.c", name, alignment=layout.ALIGNMENT, members=members)

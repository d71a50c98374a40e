"""The functions that a model's header declares. The options decide what a run is given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ir.errors import VerificationError
from ir.graph import Tensor
from ir.layout import is_dense
from ir.ops.cache import caches_of
from passes.plan import MemoryPlan, Role
from planner.targets.c.dims import dim_functions, dim_macros
from planner.targets.c.formulas import Formulas
from planner.targets.c.options import ExportOptions
from planner.targets.c.sources import filled
from planner.targets.c.syntax import commented

_DIMS = "const int32_t dims[]"


class Parameter(NamedTuple):
    """One argument of a run."""

    declaration: str
    member: str
    """What it sets in `struct memory`."""
    checks: Sequence[str] = ()
    """Statements that return from the run, before it writes anything, if the argument is bad."""


def api_values(
    memory: MemoryPlan, name: str, options: ExportOptions, formulas: Formulas
) -> dict[str, object]:
    """What the templates model.h and api.c take."""
    boundary, graph = memory.boundary, memory.graph
    if boundary.caller_inputs != boundary.caller_outputs:
        raise VerificationError(
            "the plan has only its inputs or only its outputs in the caller's memory, "
            "which the C API can't express. Compile the model again."
        )
    parameters = list(_parameters(memory, name, options))
    members = [each.member for each in parameters if each.member]
    members += [f".weights = &{name}_weights"] * (not options.is_external)
    members += [".v = v"] * bool(formulas.variables)
    found = {} if boundary.caller_inputs else {"input": graph.inputs, "output": graph.outputs}
    found |= {"kept": graph.kept} if graph.kept else {}
    return {
        "is_external": options.is_external,
        "has_self_test": options.self_test,
        "self_test_parameters": self_test_parameters(memory, options),
        "yields": options.yield_every,
        "is_in_arena": "input" in found,
        "is_callers": boundary.caller_inputs and not boundary.streams,
        "is_stream": boundary.streams,
        "kept_count": len(graph.kept),
        "variable_count": len(formulas.variables),
        "dim_count": len(memory.dims),
        "dim_macros": dim_macros(memory.dims, name),
        "dim_functions": dim_functions(memory, name, formulas),
        "has_caches": bool(caches_of(graph)),
        "memory_count": len(memory.memories),
        "memory_macros": "\n".join(_memory_macros(memory, name.upper())),
        "run": "run_stream" if boundary.streams else "run_io" if boundary.caller_inputs else "run",
        "parameters": ", ".join(each.declaration for each in parameters),
        "members": "\n".join(f"        {member}," for member in members),
        "checks": "\n".join(f"    {check}" for each in parameters for check in each.checks),
        "inner_checks": "\n".join(f"        {c}" for each in parameters for c in each.checks),
        "finders": "".join(_finder(memory, name, formulas, *each) for each in found.items()),
        **{f"{role}_signature": _signature(memory, name, role) for role in found},
    }


def self_test_parameters(memory: MemoryPlan, options: ExportOptions) -> str:
    return f"{_arena(memory)}, void *state{', const void *weights' * options.is_external}"


def _parameters(memory: MemoryPlan, name: str, options: ExportOptions) -> Iterator[Parameter]:
    macro = name.upper()

    def usable(pointer: str, size: str, alignment: object) -> str:
        test = f"is_usable({pointer}, {macro}_{size}_BYTES, {alignment})"
        return f"if (!{test}) return {macro}_BAD_MEMORY;"

    if memory.memories:
        checks = [f"if (!memories) return {macro}_BAD_MEMORY;"] + [
            usable(f"memories[{index}]", f"MEMORY_{index}", f"{macro}_ARENA_ALIGN")
            for index in range(len(memory.memories))
        ]
        yield Parameter(_arena(memory), ".memories = memories", checks)
    for each in ("state",) if memory.memories else ("arena", "state"):
        check = usable(each, each.upper(), f"{macro}_ARENA_ALIGN")
        yield Parameter(f"void *{each}", f".{each} = {each}", [check])
    if options.is_external:
        check = f"if (!are_ours(weights)) return {macro}_WRONG_WEIGHTS;"
        yield Parameter("const void *weights", ".weights = weights", [check])
    if memory.dims:
        tests = [
            "!load_dims(v, dims)",
            *["!are_filled(state, dims)"] * bool(caches_of(memory.graph)),
        ]
        yield Parameter(_DIMS, "", [f"if ({' || '.join(tests)}) return {macro}_BAD_DIMS;"])
    if memory.boundary.streams:
        yield Parameter(f"{name}_read read", "", [f"if (!read) return {macro}_BAD_MEMORY;"])
        yield Parameter(f"{name}_write write", "", [f"if (!write) return {macro}_BAD_MEMORY;"])
        yield Parameter("void *context", ".inputs = streams")
        return
    ends = (("input", "const void", memory.graph.inputs), ("output", "void", memory.graph.outputs))
    for role, pointee, tensors in ends if memory.boundary.caller_inputs else ():
        checks = [f"if (!{role}s) return {macro}_BAD_MEMORY;"] * bool(tensors)
        for index, tensor in enumerate(tensors):
            size = f"{role.upper()}_{index}"
            checks.append(usable(f"{role}s[{index}]", size, tensor.type.itemsize))
        yield Parameter(f"{pointee} *const {role}s[]", f".{role}s = {role}s", checks)


def _arena(memory: MemoryPlan) -> str:
    return "void *const memories[]" if memory.memories else "void *arena"


def _memory_macros(memory: MemoryPlan, macro: str) -> Iterator[str]:
    for index, (each, part) in enumerate(zip(memory.memories, memory.parts, strict=False)):
        yield f"#define {macro}_MEMORY_{index}_BYTES {len(part)} /* {commented(each.name)} */"
        if each.holds_state:
            yield f"#define {macro}_STATE_MEMORY {index} /* the state goes there too */"


def _signature(memory: MemoryPlan, name: str, role: str) -> str:
    result = "void *" if role == "input" else "const void *"
    parameters = [_arena(memory), "int index", *[_DIMS] * bool(memory.dims)]
    return f"{result}{name}_{role}({', '.join(parameters)})"


def _finder(
    memory: MemoryPlan, name: str, formulas: Formulas, role: str, tensors: Sequence[Tensor]
) -> str:
    """The function that gives a tensor's address. A kept one may be outside the arena."""
    cases = []
    for index, tensor in enumerate(tensors):
        is_in_arena = not tensor.is_constant and memory.buffer_of(tensor).role is Role.ARENA
        if role == "kept" and not is_in_arena:
            continue
        kind, view = tensor.type, memory.views.get(tensor.name)
        if not (view and is_in_arena and is_dense(kind.shape, view.byte_strides, kind.itemsize)):
            raise VerificationError(
                f"{tensor.name} is not a dense part of the arena. Compile the model again."
            )
        base = f"memories[{memory.buffer_of(tensor).memory}]" if memory.memories else "arena"
        offset = formulas.spelled(
            memory.offset_in_part(memory.buffer_of(tensor)) + view.byte_offset
        )
        cases.append(f"    case {index}: return (char *){base} + ({offset});")
    arena = "memories" if memory.memories else "arena"
    return filled(
        "finder.c",
        name,
        arena=arena,
        dim_count=len(memory.dims),
        signature=_signature(memory, name, role),
        cases="\n".join(cases),
    )

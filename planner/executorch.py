"""A memory-planning algorithm for ExecuTorch. Importing this module does not import ExecuTorch."""

from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from ir.errors import MissingToolError
from passes.placement import DEFAULT_NODES, Buffer, Problem
from planner.api.solve import solve_problem

__all__ = ["memory_planning_pass", "plan_memory"]

# An export takes many seconds anyway, so a longer search than `compile`'s goes unnoticed.
_NODES = 5 * DEFAULT_NODES


def memory_planning_pass(**options: Any) -> Any:
    """A `MemoryPlanningPass` that uses `plan_memory`. The options are that class's own."""
    suite = _executorch("memory_planning").MemoryPlanningAlgorithmSuite(algo_list=[plan_memory])
    return _executorch("passes").MemoryPlanningPass(memory_planning_algo=suite, **options)


def plan_memory(
    alignment: int,
    specs: Iterable[Any],
    graph_module: Any,
    graph_signature: Any,
    extra_padding: int = 0,
) -> Any:
    """An algorithm for a `MemoryPlanningAlgorithmSuite`. No buffer is larger than `greedy`'s."""
    specs = list(specs)
    # This also aligns the specs, and decides the memory that each belongs to.
    result = _executorch("memory_planning").greedy(
        alignment, specs, graph_module, graph_signature, extra_padding
    )
    memories: dict[int, list[Any]] = defaultdict(list)
    for spec in specs:
        memories[result.spec_dict[spec].mem_id].append(spec)
    # Control-flow bodies have been planned already, at the start of each memory.
    reserved = dict(enumerate(getattr(graph_module, "input_mem_buffer_sizes", None) or ()))
    for mem_id, members in memories.items():
        families = _in_place_families(members)
        buffers = [_buffer(str(index), family, alignment) for index, family in enumerate(families)]
        solution = solve_problem(Problem.of(buffers), nodes=_NODES)
        base = reserved.get(mem_id, 0)
        nbytes = base + solution.height + extra_padding
        if nbytes > result.bufsizes[mem_id]:
            continue
        result.bufsizes[mem_id] = nbytes
        for family, offset in zip(families, solution.offsets, strict=True):
            for spec in family:
                result.spec_dict[spec].mem_offset = base + offset + _storage(spec)[1]
                # Tensors that ever share a byte must name the same object: the whole memory.
                result.spec_dict[spec].mem_obj_id = 0
    return result


def _in_place_families(specs: list[Any]) -> list[list[Any]]:
    """The specs, grouped with those whose bytes they use."""
    families: dict[Any, list[Any]] = defaultdict(list)
    for spec in specs:
        families[_storage(spec)[0]].append(spec)
    return list(families.values())


def _storage(spec: Any) -> tuple[Any, int]:
    """The spec that owns this one's bytes, and where in them it starts."""
    # ExecuTorch 1.3 has no aliases. 1.4 has them at offset 0, and 1.6 at any, by another name.
    base = getattr(spec, "storage_base" if hasattr(spec, "storage_base") else "inplace_base", None)
    if base is None:
        return spec, 0
    owner, offset = _storage(base)
    return owner, offset + getattr(spec, "storage_base_offset", 0)


def _buffer(name: str, family: list[Any], alignment: int) -> Buffer:
    """ExecuTorch's lifetimes include their last step."""
    return Buffer(
        name,
        lower=min(spec.lifetime[0] for spec in family),
        upper=max(spec.lifetime[1] for spec in family) + 1,
        size=max(_storage(spec)[1] + spec.allocated_memory for spec in family),
        alignment=alignment,
    )


def _executorch(module: str) -> Any:
    try:
        return import_module(f"executorch.exir.{module}")
    except ImportError as error:
        raise MissingToolError(
            f"ExecuTorch cannot be imported ({error}). Run `pip install executorch`."
        ) from error

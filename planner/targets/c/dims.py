"""The part of the C API that takes bounded dimensions, and gives the shapes that follow."""

from collections.abc import Iterator, Sequence

from ir.dims import Symbol, fixed
from ir.graph import Tensor
from ir.ops.cache import caches_of
from ir.rewrite import Names
from passes.plan import MemoryPlan
from planner.targets.c.formulas import Formulas
from planner.targets.c.header import macro_word
from planner.targets.c.sources import filled
from planner.targets.c.syntax import checked_int, commented


def dim_macros(dims: Sequence[Symbol], name: str) -> str:
    lines, taken = [], Names(["COUNT"])
    for index, dim in enumerate(dims):
        given, step = dim.as_given
        macro = f"{name.upper()}_DIM_{taken.fresh(macro_word(given) or 'UNNAMED')}"
        lines.append(f"#define {macro} {index} /* {commented(given)} */")
        facts = {"LEAST": dim.low * step, "MOST": dim.high * step, "STEP": step}
        for fact, value in facts.items():
            lines.append(f"#define {taken.fresh(f'{macro}_{fact}')} {checked_int(value)}")
    return "\n".join(lines)


def dim_functions(memory: MemoryPlan, name: str, formulas: Formulas) -> str:
    if not memory.dims:
        return ""
    graph = memory.graph
    caches = {cache.length: cache for cache in caches_of(graph)}
    loads = [line for index, dim in enumerate(memory.dims) for line in _load(index, dim)]
    loads += [f"if ({formulas.spelled(c.grown)} > {c.capacity}) return 0;" for c in caches.values()]
    counters = [
        f"    case {memory.dims.index(dim)}: "
        f"memcpy(&length, (const char *)state + {fixed(memory.address(cache.counter))}, 4); break;"
        for dim, cache in caches.items()
    ]
    text = filled(
        "dims.c",
        name,
        loads="\n".join(f"    {line}" for line in loads),
        counters="\n".join(counters),
    )
    groups = {"input": graph.inputs, "output": graph.outputs, "kept": graph.kept}
    return text + "".join(
        filled(
            "shape.c",
            name,
            role=role,
            most_axes=max([1, *(tensor.type.rank for tensor in tensors)]),
            cases="\n".join(_shape_case(*each, formulas) for each in enumerate(tensors)),
        )
        for role, tensors in groups.items()
        if tensors or role != "kept"
    )


def _load(index: int, dim: Symbol) -> Iterator[str]:
    value, step = f"dims[{index}]", dim.as_given[1]
    tests = [f"{value} < {dim.low * step}", f"{value} > {dim.high * step}"]
    yield f"if ({' || '.join(tests + [f'{value} % {step}'] * (step > 1))}) return 0;"
    yield f"v[{index}] = {value}{f' / {step}' * (step > 1)};"


def _shape_case(index: int, tensor: Tensor, formulas: Formulas) -> str:
    kind = tensor.type
    stores = (f"shape[{a}] = (int32_t)({formulas.spelled(d)});" for a, d in enumerate(kind.shape))
    nbytes = f"return {formulas.spelled(kind.size * kind.itemsize)};"
    return "\n        ".join([f"    case {index}:", *stores, nbytes])

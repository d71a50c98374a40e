"""Seeded inputs that are valid for a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ir.dims import fixed, substitute, upper
from ir.dtypes import Array, DType
from ir.errors import InputError
from ir.graph import Graph, Node, Tensor
from ir.op import JoinOp, ViewOp
from ir.ops.cache import caches_of
from ir.ops.control import Loop
from ir.ops.elementwise import Cast, Div, FloorDiv, Log, Pow, Rsqrt, Sqrt
from ir.ops.indexing import GatherElements, GatherND, ScatterElements, ScatterND, UpdateCache
from ir.ops.movement import Gather
from ir.rewrite import specialise, symbols_in
from ir.types import TensorType
from planner.api.plan import Plan
from planner.runtime.execute.dims import successive_dims
from planner.runtime.runnable import require_plan

STATEFUL_RUNS = 3

_Interval = tuple[int, int]

_SMALL: _Interval = (1, 5)
"""For wide integers of no known use: good as counts, divisors and shifts."""


def seeded_feeds(plan: Plan, seed: int = 0) -> dict[str, Array]:
    """An array for each input, with each bounded dimension at its largest and caches empty.

    Indices stay within their tables, masks hide nothing, and narrow integers span their range.
    """
    require_plan(plan)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed is {seed!r}. Give a whole number of 0 or more.")
    largest = {dim.name: dim.high for dim in symbols_in(plan.model.graph)}
    empty = {cache.length.name: 0 for cache in caches_of(plan.memory.graph)}
    return _feeds(plan, largest | empty, seed)


def successive_feeds(plan: Plan, first: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """For the runs that try a plan out: one, or several if it has state.

    Caches change the shapes that a run takes, so theirs go on with the least that fits.
    """
    graph = plan.memory.graph
    caches = caches_of(graph)
    if not caches or first.keys() != plan.inputs.keys():
        return [first] * (STATEFUL_RUNS if graph.states else 1)
    runs, (dims,) = [first], successive_dims(graph, [first])
    least = {dim.name: min(max(dim.low, 1), dim.high) for dim in symbols_in(plan.model.graph)}
    for seed in range(1, STATEFUL_RUNS):
        dims = least | {each.length.name: fixed(substitute(each.grown, dims)) for each in caches}
        if all(substitute(each.grown, dims) <= each.capacity for each in caches):
            runs.append(_feeds(plan, dims, seed))
    return runs


def _feeds(plan: Plan, dims: Mapping[str, int], seed: int) -> dict[str, Array]:
    graph = specialise(plan.model.graph, dims) if dims else plan.model.graph
    random = np.random.default_rng(seed)
    tensors = {name: graph.tensors[name] for name in plan.inputs}
    hops = {each.input for each in plan.memory.sliding.slides} if plan.memory.sliding else ()
    kinds = {
        name: kind if name in hops else kind.with_shape(tensors[name].type.shape)
        for name, kind in plan.inputs.items()
    }
    return {name: _feed(graph, tensors[name], kind, random) for name, kind in kinds.items()}


def _feed(graph: Graph, tensor: Tensor, kind: TensorType, random: np.random.Generator) -> Array:
    dtype, shape = kind.dtype, kind.static_shape
    uses = _uses(graph, tensor)
    ranges = [each for node, index in uses if (each := _index_range(node, index))]
    is_mask = "mask" in tensor.name.lower() and kind.quantisation is None
    values: Array
    if dtype.is_object:
        values = np.char.add("text", random.integers(0, 100, shape).astype(str))
    elif is_mask and not ranges:
        values = np.ones(shape)
    elif dtype is DType.BOOL:
        values = random.integers(0, 2, shape)
    elif dtype.is_integer or ranges:
        low, high = _integer_range(kind, ranges, uses)
        values = random.integers(low, high, shape)
    else:
        values = random.standard_normal(shape, np.float32)
        if any(_needs_positive(node, index) for node, index in uses):
            values = np.abs(values) + 0.1
    return np.asarray(values).astype(dtype.numpy)


def _integer_range(
    kind: TensorType, ranges: list[_Interval], uses: list[tuple[Node, int]]
) -> _Interval:
    dtype = kind.dtype
    count = 1 << min(dtype.bits, 32)
    low, high = (0, count) if dtype.value.startswith("u") else (-count // 2, count // 2)
    if ranges:
        return 0, max(min(high, *(stop for _, stop in ranges)), 1)
    if kind.quantisation is not None and dtype.bits <= 16:
        return low, high
    if dtype.bits > 16:
        return _SMALL
    return (1 if any(_needs_positive(node, index) for node, index in uses) else low), high


def _uses(graph: Graph, tensor: Tensor) -> list[tuple[Node, int]]:
    """Each node and operand that reads the tensor's values, however they were moved or cast."""
    uses, pending, seen = [], [tensor], {tensor}
    while pending:
        current = pending.pop()
        for node in graph.reader_nodes(current):
            for index in (i for i, operand in enumerate(node.operands) if operand is current):
                uses.append((node, index))
                for body in node.bodies:
                    # A body's inputs line up with the node's last operands.
                    if (inner := index + len(body.inputs) - len(node.operands)) >= 0:
                        uses += _uses(body, body.inputs[inner])
                is_picked = isinstance(node.op, Gather | GatherElements | GatherND) and index == 0
                if is_picked or isinstance(node.op, ViewOp | JoinOp | Cast):
                    pending += [result for result in node.results if result not in seen]
                    seen.update(node.results)
    return uses


def _index_range(node: Node, index: int) -> _Interval | None:
    """The values that are valid for this operand, if it holds positions or a count."""
    op, shape = node.op, node.operands[0].type.static_shape
    if index == 1 and isinstance(op, Gather | GatherElements | ScatterElements):
        return 0, shape[op.axis]
    if index == 1 and isinstance(op, GatherND | ScatterND):
        first = op.batch_rank if isinstance(op, GatherND) else 0
        return 0, min(shape[first : first + node.operands[1].type.static_shape[-1]])
    if index == 2 and isinstance(op, UpdateCache):
        return 0, shape[op.axis] - node.operands[1].type.static_shape[op.axis] + 1
    if index == 0 and isinstance(op, Loop) and op.stack_rows:
        return 0, upper(op.stack_rows) + 1
    return None


def _needs_positive(node: Node, index: int) -> bool:
    if isinstance(node.op, Div | FloorDiv):
        return index == 1
    return index == 0 and isinstance(node.op, Log | Sqrt | Rsqrt | Pow)

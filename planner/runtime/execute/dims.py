"""Finding a run's bounded dimensions from its feeds, and the plan for them."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ir.dims import Dim, Expr, Symbol, fixed, substitute, symbols
from ir.dtypes import Array
from ir.errors import GraphError, InputError
from ir.graph import Graph, Tensor
from ir.ops.cache import Cache, caches_of
from ir.ops.foreign import Custom
from passes.plan import MemoryPlan
from passes.target import Target
from passes.verify import verify


def solve_dims(
    inputs: Sequence[Tensor], feeds: Sequence[Array], lengths: Mapping[Cache, int]
) -> dict[str, int]:
    """The value of each bounded dimension. Feeds of any other shape are refused, and so are those
    that would grow a cache, which has this length now, past its capacity."""
    values = {cache.length.name: length for cache, length in lengths.items()}
    sources = dict.fromkeys(values, "the state")
    _require_room(lengths, values)
    pending: list[tuple[Tensor, Array, Dim, int]] = []
    for tensor, feed in zip(inputs, feeds, strict=True):
        if feed.shape == tensor.type.shape:
            continue
        if feed.ndim != tensor.type.rank:
            raise _refusal(tensor, feed, "Reshape it.")
        pending += [
            (tensor, feed, *axis) for axis in zip(tensor.type.shape, feed.shape, strict=True)
        ]
    while pending:
        # The axis with the fewest unknowns comes next, so that `n` is known before `n + m`.
        unknowns = [_unknowns(dim, values) for _, _, dim, _ in pending]
        counts = [
            (len(u), len(symbols(each[2]))) for u, each in zip(unknowns, pending, strict=True)
        ]
        best = counts.index(min(counts))
        tensor, feed, dim, size = pending.pop(best)
        if len(unknowns[best]) > 1:
            raise _refusal(tensor, feed, f"That doesn't determine {dim}: fix one part with --dim.")
        for unknown in unknowns[best]:
            values[unknown.name] = _nearest(substitute(dim, values), unknown, size)
            sources[unknown.name] = tensor.name
        if substitute(dim, values) != size:
            raise _refusal(tensor, feed, _reason(dim, unknowns[best], values, sources))
        _require_room(lengths, values)
    return values


def successive_dims(graph: Graph, runs: Sequence[Mapping[str, Any]]) -> list[dict[str, int]]:
    """The dimensions of each of these runs, if the first follows a reset."""
    lengths, found = dict.fromkeys(caches_of(graph), 0), []
    for feeds in runs:
        arrays = [np.asarray(feeds[tensor.name]) for tensor in graph.inputs]
        found.append(solve_dims(graph.inputs, arrays, lengths))
        lengths = {cache: fixed(substitute(cache.grown, found[-1])) for cache in lengths}
    return found


def _require_room(lengths: Mapping[Cache, int], values: Mapping[str, int]) -> None:
    for cache, length in lengths.items():
        grown, name = substitute(cache.grown, values), cache.length.name
        if isinstance(grown, int) and grown > cache.capacity:
            raise InputError(
                f"this run would grow {cache.state.name} from {length} positions to {grown}, but "
                f"it holds {cache.capacity}. Call reset_state(), or compile with a wider "
                f"--dim {name}=0..HI."
            )


def specialised(memory: MemoryPlan, dims: Mapping[str, int], target: Target) -> MemoryPlan:
    """The verified plan for these dimensions. Those not measured yet are at their largest."""
    if not memory.dims:
        if any(isinstance(node.op, Custom) for node in memory.graph.nodes):
            # Its kernel may have been registered again, with another contract, since the compile.
            verify(memory, target)
        return memory
    try:
        plan = memory.specialise({dim.name: dims.get(dim.name, dim.high) for dim in memory.dims})
        verify(plan, target)
    except GraphError as error:
        given = ", ".join(f"{name}={value}" for name, value in dims.items())
        raise InputError(f"the model doesn't work with {given}: {error}") from None
    return plan


def _unknowns(dim: Dim, values: Mapping[str, int]) -> list[Symbol]:
    return [each for each in symbols(dim) if each.name not in values]


def _nearest(dim: Dim, unknown: Symbol, size: int) -> int:
    """The value within the bounds that brings `dim`, which rises or falls with it, to `size`."""

    def at(value: int) -> int:
        return fixed(substitute(dim, {unknown.name: value}))

    sign = -1 if at(unknown.high) < at(unknown.low) else 1
    values = range(unknown.low, unknown.high)
    return unknown.low + bisect_left(values, sign * size, key=lambda value: sign * at(value))


def _reason(
    dim: Dim, solved: Sequence[Symbol], values: Mapping[str, int], sources: Mapping[str, str]
) -> str:
    if not isinstance(dim, Expr):
        return "Give that shape, or compile for this one."
    for each in solved:
        name, step = each.as_given
        return (
            f"The plan covers {name}={each.low * step}..{each.high * step}"
            f"{f', in multiples of {step}' * (step > 1)}. "
            f"Give such a shape, or compile with a wider --dim {name}=LO..HI."
        )
    names = sorted(each.name for each in symbols(dim))
    known = " and ".join(f"{name} is {values[name]} in {sources[name]}" for name in names)
    return f"{known}, so make the feeds agree."


def _refusal(tensor: Tensor, feed: Array, remedy: str) -> InputError:
    return InputError(
        f"input {tensor.name} is {tensor.type}, but was fed the shape {list(feed.shape)}. {remedy}"
    )

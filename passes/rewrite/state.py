"""Turning inputs of a graph into state, each with the output that is its next value.

An input with a bounded dimension becomes a cache. The state has room for the dimension's bound, and
another state counts the positions that are filled. What the model reads is a view of those.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ir.build.builder import constant_tensor
from ir.dims import Dim, Expr, Symbol, minimum, symbol, symbols, upper
from ir.dtypes import DType
from ir.errors import InputError
from ir.graph import Graph, Node, State, Tensor
from ir.ops.cache import Append
from ir.ops.movement import DimValues
from ir.ops.views import Concat, Slice, resized
from ir.rewrite import Names, replace_tensors, specialise
from ir.types import TensorType

_COUNTER = TensorType(DType.INT32, ())


def with_states(graph: Graph, pairs: Sequence[tuple[Tensor, Tensor]]) -> Graph:
    """A state of fixed shape starts as zeros, and a cache starts empty."""
    names = Names(graph.tensors)
    growths: dict[Symbol, Dim] = {}
    for current, following in pairs:
        if not current.type.is_static:
            length, grown = _growth(current, following)
            if growths.setdefault(length, grown) != grown:
                raise InputError(
                    f"the states grow {length} both to {growths[length]} and to {grown}. "
                    "Check that each input is paired with its own output."
                )
    currents, nexts = {each for each, _ in pairs}, {each for _, each in pairs}
    graph = replace(
        graph,
        inputs=tuple(tensor for tensor in graph.inputs if tensor not in currents),
        outputs=tuple(tensor for tensor in graph.outputs if tensor not in nexts),
        states=(*graph.states, *(State(a, b, _zeros(a, names)) for a, b in pairs)),
    )
    for length, grown in growths.items():
        graph = _with_caches(graph, length, grown, names)
    return graph


def _growth(current: Tensor, following: Tensor) -> tuple[Symbol, Dim]:
    """The dimension that grows, and its next value."""
    before, after = current.type, following.type
    (axis, *others) = (axis for axis, dim in enumerate(before.shape) if isinstance(dim, Expr))
    length, *more = symbols(before.shape[axis])
    if others or more or before.shape[axis] != symbol(length.name, *length.bounds):
        raise InputError(
            f"state {current.name} is {before}, but only one plain dimension of a state can vary. "
            "Fix the others with --dim NAME=N."
        )
    grown = after.shape[axis] if after.rank == before.rank else 0
    if (after.dtype, after.shape) != (before.dtype, resized(before.shape, axis, grown)):
        raise InputError(f"state {current.name} is {before}, but is updated with {after}")
    if grown == before.shape[axis]:
        raise InputError(
            f"state {current.name} is {before}, and never grows. Fix --dim {length}=N."
        )
    if length.low:
        raise InputError(
            f"state {current.name} starts empty, but {length} is at least {length.low}. "
            f"Give --dim {length}=0..{length.high}."
        )
    return length, grown


def _with_caches(graph: Graph, length: Symbol, grown: Dim, names: Names) -> Graph:
    """Every state that has this dimension becomes a cache."""
    before, capacity = symbol(length.name, *length.bounds), length.high
    added = grown - before
    if length in symbols(added):
        added = grown
    if (most := upper(added)) > capacity:
        raise InputError(
            f"one run can add {most} positions to a cache that holds {capacity}. "
            f"Give --dim {length}=0..{most} or more, or narrow {added}."
        )
    if added is not grown:
        # The same in every run that is not refused, and it bounds each tensor by the capacity.
        graph = specialise(graph, {length.name: minimum(grown, capacity) - added})
    counter = Tensor(names.fresh(f"{length.name}_filled"), _COUNTER)
    counted = Tensor(names.fresh(f"{length.name}_grown"), _COUNTER)
    first: dict[Tensor, Node] = {}
    instead: dict[Node, list[Node]] = {}
    last = [Node(DimValues((grown,), _COUNTER), (), (counted,))]
    states, views = [State(counter, counted, _zeros(counter, names))], {}
    for state in graph.states:
        past, present = state.current, state.next
        axes = [axis for axis, dim in enumerate(past.type.shape) if length in symbols(dim)]
        if not axes:
            states.append(state)
            continue
        axis, whole = axes[0], past.type.with_shape(resized(past.type.shape, axes[0], capacity))
        cache, updated = Tensor(past.name, whole), Tensor(names.fresh(f"{past.name}_all"), whole)
        views[past] = replace(past, name=names.fresh(f"{past.name}_filled"))
        first[past] = _filled(cache, views[past], axis)
        join = graph.producer(present)
        if join and _appends(join, past, axis) and join not in instead:
            append = Append(axis, past.type.shape[axis], before, grown)
            node = replace(join, op=append, operands=(cache, join.operands[1], counter))
            instead[join] = [replace(node, results=(updated,)), _filled(updated, present, axis)]
        else:
            append = Append(axis, 0, before, grown)
            last.append(Node(append, (cache, present, counter), (updated,)))
        states.append(State(cache, updated, _zeros(cache, names)))
    nodes = [each for node in graph.nodes for each in instead.get(node, [node])]
    read = {operand for node in (*nodes, *last) for operand in node.operands} | {*graph.outputs}
    viewing = (node for past, node in first.items() if past in read)
    graph = replace(graph, nodes=(*viewing, *nodes, *last), states=tuple(states))
    return replace_tensors(graph, views)


def _appends(node: Node, past: Tensor, axis: int) -> bool:
    is_alike = len({each.type.quantisation for each in (*node.operands, *node.results)}) == 1
    return node.op == Concat(axis) and node.operands[:-1] == (past,) and is_alike


def _filled(cache: Tensor, view: Tensor, axis: int) -> Node:
    return Node(Slice.along(cache.type.shape, axis, 0, view.type.shape[axis]), (cache,), (view,))


def _zeros(state: Tensor, names: Names) -> Tensor:
    kind = state.type
    zero = 0 if kind.quantisation is None else kind.quantisation.zero_point
    shape = [dim if isinstance(dim, int) else 0 for dim in kind.shape]
    zeros = np.broadcast_to(np.asarray(zero, kind.dtype.numpy), shape)
    return constant_tensor(
        names.fresh(f"{state.name}_initial"), zeros, kind.dtype, kind.quantisation
    )

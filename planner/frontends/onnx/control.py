"""Loop and Scan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ir.dims import Dim, maximum, upper
from ir.dtypes import DType
from ir.errors import GraphError, UnsupportedError
from ir.graph import Graph, Node, Tensor
from ir.ops.control import Loop, Scan
from ir.ops.elementwise import Add, Cast
from ir.ops.indexing import Leading
from ir.ops.views import Identity, Slice
from ir.rewrite import replace_tensors
from ir.types import TensorType
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Body, Context, normalise_axis
from planner.frontends.onnx.inputs import ITERATIONS
from planner.frontends.onnx.registry import converts

_ENDLESS = np.iinfo(np.int64).max
_MAX_UNROLLED = 256


@converts("Loop")
def _loop(node: Context, g: Builder) -> Sequence[Tensor]:
    count = node.optional(0) or g.constant(_ENDLESS, DType.INT64)
    condition = node.optional(1) or g.constant(True)
    initial = node.operands(2)
    try:
        body, captures = _loop_body(node, g, initial)
        _require_same_types(initial, body.outputs[1 : 1 + len(initial)])
    except UnsupportedError:
        # Shapes may depend on the iteration, which is known if each is written out.
        unrolled = _unrolled(node, g, count, condition)
        if unrolled is None:
            raise
        return unrolled
    if not any(map(node.wants, range(len(initial), len(node.outputs)))):
        body = replace(body, outputs=body.outputs[: 1 + len(initial)])
        return g.emit(Loop(body, len(initial)), count, condition, *initial, *captures)
    known = _known_count(node)
    rows = _given_bound(node) if known is None else known
    if known is not None and _is_true(condition, None) and _is_true(body.outputs[0], body):
        return g.emit(Loop(body, len(initial), rows), count, condition, *initial, *captures)
    # The loop may stop early, so it counts its iterations, and each stack is cut to that many.
    loop = Loop(_counting(body, g), 1 + len(initial), rows)
    done, *results = g.emit(loop, count, condition, g.constant(0, DType.INT64), *initial, *captures)
    stacks = g.emit(Leading(g.measured("iterations", rows)), done, *results[len(initial) :])
    return [*results[: len(initial)], *stacks]


@converts("Scan")
def _scan(node: Context, g: Builder) -> Sequence[Tensor]:
    if node.opset < 9:
        raise UnsupportedError("a Scan over batches is from opset 8. Export with opset 9 or later.")
    operands, count = node.operands(), node.integer("num_scan_inputs")
    if not 0 < count <= len(operands):
        raise GraphError(f"it scans {count} of {len(operands)} inputs. Export the model again.")
    initial = operands[:-count]
    scanned = [
        _ordered(g, g.move_axis(x, axis, 0), is_reversed)
        for x, axis, is_reversed in _with_axes(node, "scan_input", operands[-count:])
    ]
    rows = [x.type.with_shape(x.type.shape[1:]) for x in scanned]
    body, captures = node.subgraph("body", [*(x.type for x in initial), *rows])
    _require_same_types(initial, body.outputs[: len(initial)])
    results = g.emit(Scan(body, len(initial), count), *initial, *scanned, *captures)
    stacks = [
        g.move_axis(_ordered(g, stack, is_reversed), 0, axis)
        for stack, axis, is_reversed in _with_axes(node, "scan_output", results[len(initial) :])
    ]
    return [*results[: len(initial)], *stacks]


def _unrolled(node: Context, g: Builder, count: Tensor, condition: Tensor) -> list[Tensor] | None:
    """The results of a short loop whose every condition is known now, with no Loop."""
    if count.value is None or count.value.size != 1 or count.value.item() > _MAX_UNROLLED:
        return None
    carried = node.operands(2)
    rows: list[list[Tensor]] = []
    while len(rows) < count.value.item() and _is_true(condition, None):
        types = zip(_control_types(node), (len(rows), True), strict=True)
        control = [g.constant(np.full(t.static_shape, value), t.dtype) for t, value in types]
        condition, *given = node.inline("body", [*control, *carried])
        if not condition.is_constant:
            return None
        carried, row = given[: len(carried)], given[len(carried) :]
        rows.append([g.unsqueeze(each, 0) for each in row])
    return [*carried, *(g.concat(stack, 0) for stack in zip(*rows, strict=True))] if rows else None


def _control_types(node: Context) -> list[TensorType]:
    """Of a body's iteration and condition, which exporters declare as scalars or as vectors."""
    ranks = [len(each.type.tensor_type.shape.dim) for each in node.graph("body").input[:2]]
    dtypes = (DType.INT64, DType.BOOL)
    return [TensorType(dtype, (1,) * rank) for dtype, rank in zip(dtypes, ranks, strict=True)]


def _loop_body(node: Context, g: Builder, initial: Sequence[Tensor]) -> Body:
    """The body without its condition input, which is true whenever the body runs."""
    body, captures = node.subgraph(
        "body", [*_control_types(node), *(each.type for each in initial)]
    )
    iteration, condition, *others = body.inputs
    true = g.constant(np.ones(condition.type.static_shape), DType.BOOL)
    body = replace_tensors(replace(body, inputs=(iteration, *others)), {condition: true})
    return Body(body, captures)


def _known_count(node: Context) -> Dim | None:
    # Exporters write a while loop with the largest int32 or int64 as its count.
    if node.has(0) and node.is_known(0) and upper(node.scalar(0)) < np.iinfo(np.int32).max:
        return maximum(node.scalar(0), 0)
    return None


def _given_bound(node: Context) -> int:
    given = node.given_dim(ITERATIONS)
    if given is None:
        raise UnsupportedError(
            "it stacks a value on each iteration, but nothing bounds how many there are. "
            f"Give the most with --dim {ITERATIONS}=N (in Python, dims=)."
        )
    return upper(given)


def _is_true(tensor: Tensor, graph: Graph | None) -> bool:
    """Whether a condition is always true, perhaps through copies."""
    while graph is not None and (producer := graph.producer(tensor)):
        if not isinstance(producer.op, Identity) and producer.op != Cast(DType.BOOL):
            return False
        (tensor,) = producer.operands
    return tensor.value is not None and bool(tensor.value.all())


def _counting(body: Graph, g: Builder) -> Graph:
    """The body with a counter as its first carried value."""
    one = g.constant(1, DType.INT64)
    before, after = (Tensor(g.fresh("count"), one.type) for _ in range(2))
    return replace(
        body,
        inputs=(body.inputs[0], before, *body.inputs[1:]),
        nodes=(*body.nodes, Node(Add(), (before, one), (after,))),
        outputs=(body.outputs[0], after, *body.outputs[1:]),
    )


def _with_axes(
    node: Context, role: str, tensors: Sequence[Tensor]
) -> list[tuple[Tensor, int, int]]:
    zeros = [0] * len(tensors)
    axes, directions = (
        node.integers(f"{role}_axes", zeros),
        node.integers(f"{role}_directions", zeros),
    )
    return [
        (tensor, normalise_axis(axis, tensor.type.rank), direction)
        for tensor, axis, direction in zip(tensors, axes, directions, strict=True)
    ]


def _ordered(g: Builder, x: Tensor, is_reversed: int) -> Tensor:
    shape = x.type.shape
    if not is_reversed or shape[0] == 0:
        return x
    starts = (shape[0] - 1, *(0 for _ in shape[1:]))
    return g.apply(Slice(starts, shape, (-1, *(1 for _ in shape[1:]))), x)


def _require_same_types(first: Sequence[Tensor], second: Sequence[Tensor]) -> None:
    if len(first) != len(second):
        raise GraphError(f"it carries {len(first)} and {len(second)} value(s). Check the model.")
    for one, other in zip(first, second, strict=True):
        if one.type != other.type:
            raise UnsupportedError(
                f"it carries {one.name} as {one.type} and {other.name} as {other.type}, but a plan "
                "gives them one type. Pad them to one shape, or fix the choice with --dim."
            )

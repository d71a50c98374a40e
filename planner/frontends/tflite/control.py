"""IF and WHILE as our If and Loop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Graph, Node, Tensor
from ir.ops.control import COUNT, If, Loop
from ir.rewrite import Names, replace_tensors
from planner.frontends.tflite.scope import Context


def branch(
    context: Context,
    bodies: Sequence[Graph],
    operands: Sequence[Tensor],
    variables: Sequence[Tensor],
) -> tuple[Tensor, ...]:
    """The operator's results, and then the variables' next values."""
    return context.apply_many(If(*bodies), context.operand(0), *operands, *variables)


def loop(
    context: Context,
    bodies: Sequence[Graph],
    operands: Sequence[Tensor],
    variables: Sequence[Tensor],
) -> tuple[Tensor, ...]:
    """Likewise. The condition is computed before the loop, and again at the end of its body."""
    test, body = bodies
    if len(test.outputs) != 1 + len(variables) or len(body.outputs) != len(body.inputs):
        raise GraphError(f"the subgraphs of {context.label} have the wrong number of outputs")
    count = len(operands)

    def tested(values: Sequence[Tensor], names: Names, nodes: list[Node]) -> tuple[Tensor, ...]:
        condition, *after = _inline(test, values, names, nodes, context.index)
        return (condition, *values[:count], *after)

    names, nodes = Names(body.tensors), list(body.nodes)
    iteration = Tensor(names.fresh("iteration"), COUNT)
    outputs = tested(body.outputs, names, nodes)
    op = Loop(
        Graph((iteration, *body.inputs), tuple(nodes), outputs, name=body.name), len(body.inputs)
    )
    first = tested((*operands, *variables), context.scope.names, context.nodes)
    return context.apply_many(op, context.literal(np.iinfo(np.int64).max, DType.INT64), *first)


def _inline(
    graph: Graph, operands: Sequence[Tensor], names: Names, nodes: list[Node], origin: int
) -> tuple[Tensor, ...]:
    """Add a copy of the graph's nodes to `nodes`, and give its outputs."""
    copies = {t: replace(t, name=names.fresh(t.name), origin=None) for t in graph.tensors.values()}
    copies.update(zip(graph.inputs, operands, strict=True))
    copy = replace_tensors(graph, copies)
    nodes += (replace(node, origin=origin) for node in copy.nodes)
    return copy.outputs

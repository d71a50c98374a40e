"""If. Results whose sizes differ by branch are padded inside, and cut to size outside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ir.dims import Dim, symbols, upper
from ir.dtypes import DType
from ir.errors import GraphError, InputError, UnsupportedError
from ir.graph import Graph, Node, Tensor
from ir.op import Op
from ir.ops.control import COUNT, Expect, If, measured_within
from ir.ops.indexing import Leading
from ir.ops.movement import DimValues, Pad
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Body, Context
from planner.frontends.onnx.registry import converts

_SIDES = ("then", "else")

BranchDims = tuple[Dim, Dim]
"""Of one axis of a result, in the two branches."""


@converts("If")
def _if(node: Context, g: Builder) -> Sequence[Tensor]:
    condition = node.operand(0)
    if condition.is_constant:
        return node.inline("then_branch" if node.scalar(0) else "else_branch")
    bodies, faults = [], {}
    for side in _SIDES:
        try:
            bodies.append(node.subgraph(f"{side}_branch"))
        except (GraphError, UnsupportedError) as error:
            faults[side] = error
    if faults:
        return _one_sided(node, g, faults)
    captures = tuple(dict.fromkeys((*bodies[0].captures, *bodies[1].captures)))
    branches = [_taking(body, captures) for body in bodies]
    shapes = _paired_shapes(*branches)
    inner = {dim for branch in branches for dim in measured_within(branch)}
    # Axes that are equal in each branch share a length, so that the results can be combined.
    most = {
        sizes: max(map(upper, sizes))
        for shape in shapes
        for sizes in shape
        if sizes[0] != sizes[1] or inner.intersection(symbols(sizes[0]))
    }
    then, otherwise = (_padded(g, each, side, shapes, most) for side, each in enumerate(branches))
    given = g.emit(If(then, otherwise), condition, *captures)
    results, counts = list(given[: len(shapes)]), given[len(shapes) :]
    for (sizes, high), count in zip(most.items(), counts, strict=True):
        length = g.measured("length", high)
        g.emit(Leading(length), count, g.full((high,), False, DType.BOOL))
        for index, shape in enumerate(shapes):
            for axis in (axis for axis, each in enumerate(shape) if each == sizes):
                results[index] = g.slice(results[index], axis, 0, length)
    return results


def _one_sided(node: Context, g: Builder, faults: Mapping[str, InputError]) -> Sequence[Tensor]:
    """A branch that can't be planned does no harm if it is never taken."""
    (side, fault), *others = faults.items()
    if others:
        raise fault
    if flags := node.fixing(node.operand(0)):
        raise type(fault)(
            f"its {side} branch can't be planned: {fault}\n"
            f"If that branch is never taken, give {flags}, with the value that you feed."
        )
    # The other branch always runs, after a check that fails where the model itself would.
    problem = f"{node.name or node.stem} took its {side} branch, which has no plan: {fault}"
    g.emit(Expect(side == "else", problem), node.operand(0))
    return node.inline("then_branch" if side == "else" else "else_branch")


def _taking(branch: Body, captures: Sequence[Tensor]) -> Graph:
    """The branch with an input for every capture, whether it reads it or not."""
    own = dict(zip(branch.captures, branch.graph.inputs, strict=True))
    inputs = tuple(own.get(outer) or Tensor(outer.name, outer.type) for outer in captures)
    return replace(branch.graph, inputs=inputs)


def _paired_shapes(then: Graph, otherwise: Graph) -> list[list[BranchDims]]:
    if len(then.outputs) != len(otherwise.outputs):
        counts = f"{len(then.outputs)} and {len(otherwise.outputs)}"
        raise GraphError(f"its branches give {counts} value(s). Check the model.")
    shapes = []
    for one, other in zip(then.outputs, otherwise.outputs, strict=True):
        if (one.type.dtype, one.type.rank) != (other.type.dtype, other.type.rank):
            raise UnsupportedError(
                f"its branches give {one.name} as {one.type} and {other.name} as {other.type}, "
                "but a plan gives them one dtype and rank. If a dimension decides the branch, "
                "fix it or narrow its range with --dim. If an input does, give it with --fix."
            )
        shapes.append(list(zip(one.type.shape, other.type.shape, strict=True)))
    return shapes


def _padded(
    g: Builder,
    branch: Graph,
    side: int,
    shapes: Sequence[Sequence[BranchDims]],
    most: dict[BranchDims, int],
) -> Graph:
    """The branch with the axes in `most` padded to that, and then their real sizes as outputs."""
    nodes = list(branch.nodes)

    def add(op: Op, *operands: Tensor) -> Tensor:
        (type_,) = op.infer(tuple(each.type for each in operands))
        nodes.append(Node(op, operands, (Tensor(g.fresh(op.kind), type_),)))
        return nodes[-1].results[0]

    outputs = []
    for output, shape in zip(branch.outputs, shapes, strict=True):
        after = tuple(most[sizes] - sizes[side] if sizes in most else 0 for sizes in shape)
        none = (0,) * len(after)
        outputs.append(output if after == none else add(Pad(none, after), output))
    outputs += [add(DimValues((sizes[side],), COUNT)) for sizes in most]
    return replace(branch, nodes=tuple(nodes), outputs=tuple(outputs))

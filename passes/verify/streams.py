"""A stream's inputs and outputs are in no memory, so only its callbacks may touch them."""

from collections.abc import Iterator

from ir.graph import Graph, Node, Tensor
from ir.ops.streams import Callback, ReadInput, WriteOutput
from ir.ops.tiled import Pace, Tiled
from passes.plan import MemoryPlan, Role
from passes.verify.structure import require


def check_stream(plan: MemoryPlan) -> None:
    """Also that each input byte is asked for at most once, and each output byte given once."""
    graph, boundary = plan.graph, plan.boundary
    callbacks = [n for n in graph.all_nodes() if isinstance(n.op, Callback)]
    if not boundary.streams:
        require(not callbacks, "the plan has callbacks, but is no stream")
        return
    require(boundary.caller_inputs and boundary.caller_outputs, "a stream has ends in its arena")
    found, given = 0, list[int]()
    for tensor in (each for each in graph.tensors.values() if not each.is_constant):
        role, users = plan.buffer_of(tensor).role, list(_users(graph, tensor))
        if role not in (Role.INPUT, Role.OUTPUT):
            continue
        ends, kind = (
            (graph.inputs, ReadInput) if role is Role.INPUT else (graph.outputs, WriteOutput)
        )
        indices = tuple(index for index, each in enumerate(ends) if each is tensor)
        require(
            bool(indices)
            and len(users) <= 1
            and all(isinstance(node.op, kind) and node.op.indices == indices for node in users)
            and tensor not in (*graph.kept, *(state.next for state in graph.states)),
            f"{tensor.name} is in the stream, and is used by more than its callback",
        )
        found += len(users)
        given += indices if kind is WriteOutput and users else ()
    for node in graph.nodes:
        # An output that is an input has no memory of its own, and is handed over whole.
        if isinstance(node.op, WriteOutput) and plan.buffer_of(node.results[0]).role is Role.ARENA:
            found, given = found + 1, [*given, *node.op.indices]
    require(found == len(callbacks), "the plan has a callback that is not at an end")
    require(sorted(given) == [*range(len(graph.outputs))], "not every output is handed over once")


def _users(graph: Graph, tensor: Tensor) -> Iterator[Node]:
    """The nodes that write or read it. A loop that repeats no callback stands for its own."""
    steps = [graph.producers.get(tensor), *graph.readers[tensor]]
    for node in (graph.nodes[step] for step in steps if step is not None):
        op = node.op
        if type(op) is not Tiled or any(pace and pace.again > 0 for pace in _callback_paces(op)):
            yield node
            continue
        ends = zip(
            (*node.operands, *node.results), (*op.body.inputs, *op.body.outputs), strict=True
        )
        for axis, (outer, inner) in zip(op.outermost, ends, strict=True):
            if outer is tensor:
                yield from [node] if axis else _users(op.body, inner)


def _callback_paces(op: Tiled) -> list[Pace | None]:
    paced = zip(op.body.nodes, op.paces, strict=True)
    return [pace for node, pace in paced if isinstance(node.op, Callback)]

"""Making a graph a stream: each input is asked for, and each output handed over, by a node.

Tiling then takes those nodes into its loops like any other, so that no end is ever whole.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ir.errors import UnsupportedError
from ir.graph import Graph, Node, Tensor
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, ConvTranspose, Pool
from ir.ops.streams import ReadInput, WriteOutput
from ir.pieces import divisions
from ir.rewrite import Names, replace_tensors

_FURTHEST_WINDOW = 12
"""An end has the rows of an image only if a window slides over that within this many nodes."""


def streamed(graph: Graph) -> Graph:
    ends = dict.fromkeys((*graph.inputs, *graph.outputs))
    for tensor in ends:
        if tensor.type.dtype.is_object:
            raise UnsupportedError(
                f"{tensor.name} is {tensor.type.dtype}, which has no bytes to stream. "
                "Use --io arena or --io caller."
            )
        if tensor in graph.kept:
            raise UnsupportedError(
                f"{tensor.name} goes through the stream's callbacks, so it can't be kept. "
                "Keep it there, and leave it out of --keep."
            )
    names = Names(graph.tensors)
    # The ends' names are the user's, so it is the tensors inside that get new ones.
    inner = {t: replace(t, name=names.fresh(f"{t.name}.value"), provenance=t.itself) for t in ends}
    renamed = replace_tensors(graph, inner)
    before: dict[int, list[Node]] = defaultdict(list)
    for index, tensor in enumerate(graph.inputs):
        if graph.readers[tensor] or tensor in graph.observed:
            read = Node(ReadInput((index,), _row_axis(graph, tensor)), (tensor,), (inner[tensor],))
            step = 0 if tensor in graph.outputs else min(graph.readers[tensor], default=0)
            before[step].append(replace(read, name=tensor.name))
    outputs = {}
    for tensor in dict.fromkeys(graph.outputs):
        indices = tuple(index for index, each in enumerate(graph.outputs) if each is tensor)
        outputs[tensor] = result = replace(tensor, value=None) if tensor.is_constant else tensor
        axis = _row_axis(graph, tensor) if tensor in graph.producers else None
        if tensor in graph.inputs:
            result = Tensor(names.fresh(f"{tensor.name}.written"), tensor.type)
        write = Node(WriteOutput(indices, axis), (inner[tensor],), (result,), tensor.name)
        before[graph.producers.get(tensor, -1) + 1].append(write)
    nodes: list[Node] = []
    for step in range(len(graph.nodes) + 1):
        # An output is handed over before the next input is asked for, unless it is that input.
        nodes += sorted(before[step], key=lambda node: isinstance(node.op, ReadInput) == bool(step))
        nodes += renamed.nodes[step : step + 1]
    given = tuple(outputs[each] for each in graph.outputs)
    return replace(renamed, inputs=graph.inputs, nodes=tuple(nodes), outputs=given)


def _row_axis(graph: Graph, end: Tensor) -> int | None:
    """The axis that the nearest window slides down, or else the outermost that has a length."""
    axes = [axis for axis, length in enumerate(end.type.shape) if length != 1]
    reached = {(end, axis): axis for axis in axes}
    newest = dict(reached)
    for _ in range(_FURTHEST_WINDOW):
        further: dict[tuple[Tensor, int], int] = {}
        for (tensor, axis), own in newest.items():
            steps = [graph.producers.get(tensor), *graph.readers[tensor]]
            for node in (graph.nodes[step] for step in steps if step is not None):
                if tensor in (node.operands[:1] + node.results) and axis == _rows_of(node, tensor):
                    return own
                further |= {
                    each: own for each in _linked(node, tensor, axis) if each not in reached
                }
        reached |= further
        newest = further
    return axes[0] if axes else None


def _rows_of(node: Node, image: Tensor) -> int | None:
    op, shape = node.op, image.type.shape
    if isinstance(op, Conv | ConvTranspose | Pool):
        spatial = range(1, len(shape) - 1) if op.channels_last else range(2, len(shape))
        return next((axis for axis in spatial if shape[axis] != 1), None)
    return min(op.axes[-2:], default=None) if isinstance(op, Resize) else None


def _linked(node: Node, tensor: Tensor, axis: int) -> Iterator[tuple[Tensor, int]]:
    """The axes of the node's tensors that are cut together with this one."""
    for division in divisions(node):
        reads = zip(node.operands, division.cut.reads, strict=True)
        linked = [(each, reach.axis) for each, reach in reads if reach and not each.is_constant]
        linked += [] if division.axis is None else [(node.results[0], division.axis)]
        if (tensor, axis) in linked:
            yield from linked

"""Making the pieces of a tiled graph into stock operators, whose padding is SAME or VALID."""

from dataclasses import replace

import numpy as np

from ir.graph import Graph, Node, Tensor
from ir.ops.movement import Pad
from ir.ops.spatial import Conv, Pool, Window
from ir.rewrite import Names
from ir.types import TensorType
from planner.formats.tflite.windows import padding_of


def lower_padding(graph: Graph) -> Graph:
    """Give each piece the cheapest padding that is exact: none, SAME, or one PAD before it.

    The file's own operators are left alone, so that an untiled model keeps all its tensors.
    """
    names, absorbed = Names(graph.tensors), set()
    nodes: list[Node] = []
    for node in graph.nodes:
        op = node.op
        if not isinstance(op, Conv | Pool) or not _can_pad(node):
            nodes.append(node)
            continue
        x, window = node.operands[0], op.window
        pad = _private_pad(graph, node)
        if pad is not None:
            absorbed.add(pad)
            x, window = pad.operands[0], _widened(window, pad)
        if padding_of(window, x.type.shape[1:3]) is None:
            x, window = _pad_first(node, x, window, pad, names, nodes)
        if x is not node.operands[0] or window != op.window:
            node = replace(node, op=replace(op, window=window), operands=(x, *node.operands[1:]))
        nodes.append(node)
    nodes = [node for node in nodes if node not in absorbed]
    return graph if tuple(nodes) == graph.nodes else replace(graph, nodes=tuple(nodes))


def _can_pad(node: Node) -> bool:
    op = node.op
    is_average = isinstance(op, Pool) and op.reduction == "average"
    is_image = getattr(op, "channels_last", False) and node.operands[0].type.rank == 4
    return is_image and not is_average


def _neutral_value(node: Node) -> float:
    """The real value whose presence under a window changes nothing."""
    x = node.operands[0].type
    if isinstance(node.op, Conv):
        return 0.0
    if x.quantisation is None:
        limits = np.finfo(x.dtype.numpy) if x.dtype.is_float else np.iinfo(x.dtype.numpy)
        return float(limits.min)
    return x.quantisation.scale * (int(np.iinfo(x.dtype.numpy).min) - x.quantisation.zero_point)


def _private_pad(graph: Graph, node: Node) -> Node | None:
    """The Pad that feeds only this piece, if it does what the window's own padding would."""
    x = node.operands[0]
    pad = graph.producer(x)
    if node.tile is None or pad is None or x in graph.observed:
        return None
    op = pad.op
    is_absorbable = (
        isinstance(op, Pad)
        and op.mode == "constant"
        and op.value == _neutral_value(node)
        and not any((op.before[0], op.after[0], op.before[3], op.after[3]))
        and len(graph.readers[x]) == 1
        and pad.operands[0].type.quantisation == x.type.quantisation
    )
    return pad if is_absorbable else None


def _widened(window: Window, pad: Node) -> Window:
    assert isinstance(pad.op, Pad)
    before = tuple(a + b for a, b in zip(window.before, pad.op.before[1:3], strict=True))
    after = tuple(a + b for a, b in zip(window.after, pad.op.after[1:3], strict=True))
    return replace(window, before=before, after=after)


def _pad_first(
    node: Node, x: Tensor, window: Window, old: Node | None, names: Names, nodes: list[Node]
) -> tuple[Tensor, Window]:
    """Add a Pad that does all of the window's padding, and give what it and the window become."""
    op = Pad((0, *window.before, 0), (0, *window.after, 0), value=_neutral_value(node))
    type_: TensorType = op.infer((x.type,))[0]
    if old is not None and old.op == op:
        pad = replace(old)
    else:
        padded = Tensor(names.fresh(f"{x.name}_padded"), type_)
        pad = Node(op, (x,), (padded,), tile=node.tile)
    nodes.append(pad)
    return pad.results[0], replace(window, before=(0, 0), after=(0, 0))

"""Finding the states that are delay lines, and keeping them in rings.

A streaming model joins a state and its new positions, and gives the end of that as the next state.
Taken literally, every run would copy the whole state out and back.
"""

from dataclasses import replace
from typing import NamedTuple

from ir.graph import Graph, Node, State, Tensor
from ir.ops.views import Concat, Identity, Slice
from passes.slide.lines import Line, Lines


class _DelayLine(NamedTuple):
    state: State
    axis: int
    replaced: list[Node]
    """The copies on the way to the join, and the nodes that only make the next state."""


def ring_delay_lines(graph: Graph) -> Graph:
    found = dict(filter(None, (_delay_line(graph, state) for state in graph.states)))
    if not found:
        return graph
    lines = Lines(graph)
    replaced = {node for each in found.values() for node in each.replaced}
    for node in graph.nodes:
        if node in found:
            state, axis, _ = found[node]
            (joined,), new = node.results, lines.whole(node.operands[1])
            line = lines.of[joined] = Line(joined, axis)
            line.pieces.append((line.length(state.current), new))
            lines.remember(line, 0, state, line.length(new))
        elif node not in replaced:
            lines.add(node)
    return lines.finish(graph.inputs)


def _delay_line(graph: Graph, state: State) -> tuple[Node, _DelayLine] | None:
    """With the node that joins it. A state no longer than what is new has no use for a ring."""
    kind, replaced, tensor = state.current.type, [], state.current
    while (join := _only_reader(graph, tensor)) and _is_copy(join):
        replaced.append(join)
        (tensor,) = join.results
    if join is None or not isinstance(join.op, Concat) or join.operands[:-1] != (tensor,):
        return None
    axis, new, (joined,) = join.op.axis, join.operands[1].type, join.results
    ending = _ending(graph, state)
    is_plain = joined.type.is_static and not (kind.dtype.is_packed or kind.dtype.is_object)
    if not ending or not is_plain or not kind.nbytes:
        return None
    size, hop = kind.static_shape[axis], new.static_shape[axis]
    latest = Slice.along(joined.type.shape, axis, hop, size + hop)
    types = (new, joined.type, ending[-1].results[0].type)
    if (
        not 0 < hop < size
        or any(each.quantisation != kind.quantisation for each in types)
        or ending[-1].operands != (joined,)
        or ending[-1].op not in (latest, replace(latest, steps=(1,) * kind.rank))
    ):
        return None
    for node in ending:
        (result,) = node.results
        readers = graph.reader_nodes(result)
        others = [each.next for each in graph.states if each is not state]
        if result in (*graph.outputs, *graph.kept, *others) or set(readers) - set(replaced):
            break
        replaced.append(node)
    return join, _DelayLine(state, axis, replaced)


def _only_reader(graph: Graph, tensor: Tensor) -> Node | None:
    steps = graph.readers[tensor]
    return graph.nodes[steps[0]] if len(steps) == 1 and tensor not in graph.observed else None


def _is_copy(node: Node) -> bool:
    return isinstance(node.op, Identity) and node.operand_types == node.result_types


def _ending(graph: Graph, state: State) -> list[Node]:
    """From the state's next value back through its copies to a slice, if that is how it is made."""
    nodes, tensor = [], state.next
    while node := graph.producer(tensor):
        nodes.append(node)
        if not _is_copy(node):
            return nodes if isinstance(node.op, Slice) else []
        (tensor,) = node.operands
    return []

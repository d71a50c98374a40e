"""Adds the copies that a graph's ends need, so that each value there is some node's result."""

from dataclasses import replace

from ir.graph import Graph, Node, Tensor
from ir.ops.views import Identity
from ir.rewrite import Names, replace_tensors


def with_boundary_copies(graph: Graph, is_body: bool) -> Graph:
    """Copy constant outputs into memory, and end with a copy into each state that changes.

    A body's outputs also become distinct from its inputs and from each other, so that its caller
    can pass them on without overwriting one that is still to be read. Sharing removes the copies
    that turn out not to be needed.
    """
    graph = _with_computed_outputs(graph, is_body)
    if all(state.next is state.current for state in graph.states):
        return graph
    names, nodes = Names(graph.tensors), list(graph.nodes)
    currents = {state.current for state in graph.states}
    # One state may take another's old value, which that one's own copy would overwrite.
    values = [
        _copy(state.next, names.fresh(f"{state.next.name}_old"), nodes)
        if state.next in currents and state.next is not state.current
        else state.next
        for state in graph.states
    ]
    states = tuple(
        state
        if value is state.current
        else replace(state, next=_copy(value, names.fresh(f"{state.current.name}_next"), nodes))
        for state, value in zip(graph.states, values, strict=True)
    )
    return replace(graph, nodes=tuple(nodes), states=states)


def _with_computed_outputs(graph: Graph, is_body: bool) -> Graph:
    constants = [tensor for tensor in dict.fromkeys(graph.outputs) if tensor.is_constant]
    if not constants and not is_body:
        return graph
    names = Names(graph.tensors)
    # The output's name is the user's, so it is the constant that gets a new one.
    renamed = {tensor: replace(tensor, name=names.fresh(tensor.name)) for tensor in constants}
    given = graph.outputs
    graph = replace_tensors(graph, renamed)
    nodes = list(graph.nodes)
    outputs: list[Tensor] = []
    copies: dict[Tensor, Tensor] = {}
    for original, tensor in zip(given, graph.outputs, strict=True):
        if tensor.is_constant:
            if tensor not in copies:
                copies[tensor] = _copy(tensor, original.name, nodes)
            tensor = copies[tensor]
        if is_body and (tensor in graph.inputs or tensor in outputs):
            tensor = _copy(tensor, names.fresh(tensor.name), nodes)
        outputs.append(tensor)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(outputs))


def _copy(source: Tensor, name: str, nodes: list[Node]) -> Tensor:
    result = Tensor(name, source.type)
    nodes.append(Node(Identity(), (source,), (result,)))
    return result

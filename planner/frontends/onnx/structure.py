"""The wiring of an ONNX graph: its names, its sub-graphs, and an order for its nodes."""

from collections.abc import Iterator, Sequence

import onnx

from ir.errors import GraphError, InputError


def text(value: str | bytes) -> str:
    """A string field. Protobuf gives bytes in place of one that is not valid UTF-8."""
    if isinstance(value, str):
        return value
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise InputError(
            f"the model holds the name {value[:60]!r}, which is not UTF-8. "
            "It is corrupt: export or download it again."
        ) from None


def label(node: onnx.NodeProto) -> str:
    """How messages name a node."""
    return f"{text(node.op_type)} {text(node.name or next(iter(node.output), ''))}".rstrip()


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g


def initializers(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto | onnx.SparseTensorProto]:
    return {
        **{text(each.name): each for each in graph.initializer},
        **{text(each.values.name): each for each in graph.sparse_initializer},
    }


def defined_names(graph: onnx.GraphProto) -> set[str]:
    """The tensors that a graph defines, leaving out those of its sub-graphs."""
    results = (name for node in graph.node for name in node.output)
    return {*(each.name for each in graph.input), *initializers(graph), *results}


def execution_order(nodes: Sequence[onnx.NodeProto]) -> Sequence[int]:
    """The nodes' indices, each after those that it reads, and otherwise in the file's order."""
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers:
                raise GraphError(f"tensor {text(name)} is defined twice. Give each its own name.")
            producers[name] = index
    needs = [[producers[name] for name in _reads(node) if name in producers] for node in nodes]
    if all(need < index for index, each in enumerate(needs) for need in each):
        return range(len(nodes))
    return _sort(nodes, needs)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's operands, and what its sub-graphs capture."""
    yield from node.input
    for graph in subgraphs(node):
        own = defined_names(graph)
        yield from (name for inner in graph.node for name in _reads(inner) if name not in own)
        yield from (each.name for each in graph.output if each.name not in own)


def _sort(nodes: Sequence[onnx.NodeProto], needs: list[list[int]]) -> list[int]:
    import networkx

    wiring: networkx.DiGraph[int] = networkx.DiGraph()
    wiring.add_nodes_from(range(len(needs)))
    wiring.add_edges_from((need, index) for index, each in enumerate(needs) for need in each)
    try:
        return list(networkx.lexicographical_topological_sort(wiring))
    except networkx.NetworkXUnfeasible:
        # From a node that is on no cycle, the search can take quadratic time.
        parts = networkx.strongly_connected_components(wiring)
        start = min(min(p) for p in parts if len(p) > 1 or wiring.has_edge(*p, *p))
        cycle = [label(nodes[edge[0]]) for edge in networkx.find_cycle(wiring, start)]
    shown = [*cycle[:10], "..."] if len(cycle) > 10 else cycle
    raise GraphError(
        f"the graph has a cycle: {' -> '.join([*shown, cycle[0]])}. "
        "Break it, or write the repetition as a Loop."
    )

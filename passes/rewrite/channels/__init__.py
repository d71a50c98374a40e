"""Removing the channels of a quantised network that are constant, or that nothing reads.

Training with weight decay leaves many filters at zero. A constant channel's share of the next sum
goes into that sum's bias, so every result stays the same, bit for bit.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ir.dtypes import Array
from ir.graph import Graph, Node, Tensor
from ir.rewrite import Names, replace_tensors
from passes.rewrite.channels.flow import ChannelFlow
from passes.rewrite.channels.sums import KnownChannels, Sums, taken
from passes.target import Target


def remove_constant_channels(graph: Graph, target: Target) -> Graph:
    flow = ChannelFlow(graph, target)
    kept = _kept_channels(flow)
    if not kept:
        return graph
    smaller = {}
    for tensor, indices in kept.items():
        axis = flow.channels[tensor].axis
        provenance = replace(tensor.itself, picks=((axis, tuple(indices.tolist())),))
        smaller[tensor] = replace(taken(tensor, axis, indices), provenance=provenance)
    names = Names(graph.tensors)
    nodes = [_narrowed(node, flow, kept, names) for node in graph.nodes]
    result = replace_tensors(replace(graph, nodes=tuple(nodes)), smaller)
    changed = (
        new for new, old in zip(result.nodes, graph.nodes, strict=True) if _touches(old, kept)
    )
    return result if all(map(target.supports, changed)) else graph


def _touches(node: Node, kept: dict[Tensor, Array]) -> bool:
    return not kept.keys().isdisjoint((*node.operands, *node.results))


def _kept_channels(flow: ChannelFlow) -> dict[Tensor, Array]:
    """For the tensors that lose any. Residual connections make needs depend on each other."""
    needed = {
        group: np.full(flow.channels[group].count, group in flow.whole_groups)
        for group in set(map(flow.group, flow.channels))
    }
    is_growing = True
    while is_growing:
        is_growing = False
        for group, more in _needs(flow, needed):
            is_growing |= bool((more & ~needed[group]).any())
            needed[group] |= more
    masks = {tensor: needed[flow.group(tensor)] for tensor in flow.channels}
    return {tensor: np.flatnonzero(mask) for tensor, mask in masks.items() if not mask.all()}


def _needs(flow: ChannelFlow, needed: dict[Tensor, Array]) -> Iterator[tuple[Tensor, Array]]:
    for node, sums in reversed(flow.mixing.items()):
        if (x := node.operands[0]) in flow.channels and not needed[flow.group(x)].all():
            y = node.results[0]
            filters = needed[flow.group(y)] if y in flow.channels else slice(None)
            yield flow.group(x), sums.needed_inputs(filters, flow.channels[x])
    for group, mask in needed.items():
        if not mask.any():
            yield group, np.arange(mask.size) == 0  # No tensor is left empty.


def _narrowed(node: Node, flow: ChannelFlow, kept: dict[Tensor, Array], names: Names) -> Node:
    """With its constants and its operator cut down. Its other tensors are replaced afterwards."""
    if not _touches(node, kept):
        return node
    y = node.results[0]
    if node in flow.mixing:
        x = node.operands[0]
        new = _narrowed_sums(flow.mixing[node], flow.channels.get(x), kept.get(x), kept.get(y))
    else:
        new = flow.piece(node, flow.channels[y].axis, kept[y])
    operands = list(new.operands)
    for index, operand in enumerate(operands):
        if not operand.is_constant:
            operands[index] = node.operands[index]
        elif operand not in node.operands:
            name = names.fresh(f"{operand.name}.live")
            operands[index] = Tensor(name, operand.type, operand.value)
    return replace(new, operands=tuple(operands), results=node.results)


def _narrowed_sums(
    sums: Sums, source: KnownChannels | None, inputs: Array | None, filters: Array | None
) -> Node:
    node = sums.node
    if source is not None and inputs is not None:
        node = sums.without_inputs(np.isin(np.arange(source.count), inputs, invert=True), source)
    if filters is None:
        return node
    x, weights, *bias = node.operands
    operands = (x, taken(weights, sums.filter_axis, filters), *(taken(b, 0, filters) for b in bias))
    return replace(node, operands=operands)

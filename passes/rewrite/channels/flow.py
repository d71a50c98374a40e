"""Following channels through a graph: which are constant, and which tensors must have the same."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ir.cuts import Cut, Reach
from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Graph, Node, Tensor
from passes.rewrite.channels.sums import KnownChannels, Sums, taken
from passes.target import Target

# Constants are followed through an operator by running it, which planning does only so far.
_MOST_EVALUATED_BYTES = 1 << 20


class ChannelFlow:
    """Channels begin at a product. Operators that keep them apart link tensors into a group."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self._target = target
        self._links: dict[Tensor, Tensor] = {}
        self.channels: dict[Tensor, KnownChannels] = {}
        self.mixing: dict[Node, Sums] = {}
        """The products in which every filter may read every channel."""
        whole = set(graph.observed)
        for node in graph.nodes:
            if not self._mix(node) and not self._pass_on(node):
                whole.update(node.operands)
        self.whole_groups = {self.group(each) for each in whole if each in self.channels}
        """Those that are read by something which needs every channel."""

    def group(self, tensor: Tensor) -> Tensor:
        while tensor in self._links:
            tensor = self._links[tensor]
        return tensor

    def piece(self, node: Node, axis: int, indices: Array) -> Node:
        """A node that keeps channels apart, for only these."""
        (y,), cut = node.results, _cut(node, axis)
        assert cut
        operands = tuple(
            taken(each, reach.axis, indices) if reach else each
            for each, reach in zip(node.operands, cut.reads, strict=True)
        )
        op = node.op.piece(node.operand_types, y.type, axis, 0, len(indices))
        return replace(node, op=op, operands=operands, results=(taken(y, axis, indices),))

    def _mix(self, node: Node) -> bool:
        sums = Sums.of(node)
        if sums is None or sums.is_depthwise or not self._target.supports(node):
            return False
        source = self.channels.get(node.operands[0])
        if source and source.axis != sums.input_axis:
            return False
        self.mixing[node] = sums
        if node.results[0].type.quantisation:
            self.channels[node.results[0]] = sums.constant_results(source, self._target)
        return True

    def _pass_on(self, node: Node) -> bool:
        if self.channels.keys().isdisjoint(node.operands) or len(node.results) != 1:
            return False
        y = node.results[0]
        if not y.type.quantisation or not all(t.type.is_static for t in (*node.operands, y)):
            return False
        axis = next((a for a in range(y.type.rank) if self._keeps_apart(node, a)), None)
        if axis is None or not self._target.supports(node):
            return False
        sources = [each for each in node.operands if each in self.channels]
        first = self.group(sources[0])
        self._links.update({g: first for g in map(self.group, (*sources, y)) if g is not first})
        self.channels[y] = self._constant_results(node, axis, sources)
        return True

    def _keeps_apart(self, node: Node, axis: int) -> bool:
        """Whether each index of that axis reads just its own channel of the tensors at hand."""
        cut = _cut(node, axis)
        if cut is None or cut.grain != 1:
            return False
        for operand, reach in zip(node.operands, cut.reads, strict=True):
            known = self.channels.get(operand)
            if reach is None and known is None:
                continue
            if reach is None or reach != Reach(known.axis if known else reach.axis):
                return False
            is_ours = known or (operand.is_constant and not operand.type.dtype.is_packed)
            if not is_ours or operand.type.shape[reach.axis] != cut.length:
                return False
        return True

    def _constant_results(self, node: Node, axis: int, sources: list[Tensor]) -> KnownChannels:
        known = [self.channels[each] for each in sources]
        sums = Sums.of(node)
        if sums and sums.is_depthwise and sums.input_axis == axis:
            found = sums.constant_results(known[0], self._target)
        else:
            found = KnownChannels(
                axis, np.zeros(known[0].count, bool), np.zeros(known[0].count, np.int64)
            )
        indices = np.flatnonzero(
            np.all([each.is_constant for each in known], 0) & ~found.is_constant
        )
        is_given = all(each.is_constant or each in sources for each in node.operands)
        nbytes = max(each.type.nbytes for each in (*sources, *node.results))
        if (
            indices.size
            and is_given
            and nbytes * indices.size <= _MOST_EVALUATED_BYTES * found.count
        ):
            with suppress(UnsupportedError):
                values = self._evaluate(node, axis, indices)
                found.is_constant[indices] = (values == values[:, :1]).all(1)
                found.values[indices] = values[:, 0]
        return found

    def _evaluate(self, node: Node, axis: int, indices: Array) -> Array:
        """The elements of these channels of the result, a row for each."""
        piece, values = self.piece(node, axis, indices), []
        for whole, part in zip(node.operands, piece.operands, strict=True):
            value = part.value
            if value is None:
                known, shape = self.channels[whole], part.type.static_shape
                value = known.values[indices].astype(part.type.dtype.numpy)
                value = np.broadcast_to(
                    value.reshape(-1, *(1,) * (len(shape) - known.axis - 1)), shape
                )
            values.append(value)
        (result,) = self._target.evaluate(piece, values)
        return np.moveaxis(result, axis, 0).reshape(len(indices), -1)


def _cut(node: Node, axis: int) -> Cut | None:
    y = node.results[0].type
    return node.op.cut(node.operand_types, y, axis) if y.nbytes else None

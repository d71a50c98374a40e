"""Moving the channels of NCHW images to the last axis, for the kernels that want them there.

Such a kernel's node starts a region, which grows through every operator that can say how it
changes with its axes. Transposes join it to the rest; at an input that is a free view.
"""

from dataclasses import replace

from ir.graph import Graph, Node, Tensor
from ir.op import Permuted
from ir.ops.elementwise import Requantise
from ir.ops.spatial import channels_last_order
from ir.ops.views import Transpose
from passes.rewrite.rebuild import Rebuilder
from passes.settings import Boundary
from passes.target import Target


def to_channels_last(graph: Graph, target: Target, boundary: Boundary) -> Graph:
    if not any(map(target.wants_channels_last, graph.nodes)):
        return graph
    mover = _Mover(graph, graph.inputs if boundary.caller_inputs else ())
    for node in graph.nodes:
        mover.visit(node, target.wants_channels_last(node))
    return mover.finish()


class _Mover(Rebuilder):
    def __init__(self, graph: Graph, outside: tuple[Tensor, ...]) -> None:
        super().__init__(graph)
        self._outside = outside
        self._twins: dict[tuple[Tensor, int], Tensor] = {}
        """Each tensor's channels-last form, by rank: a broadcast constant may have several."""
        self._moved: set[Tensor] = set()
        """The tensors that are computed in that form."""

    def visit(self, node: Node, starts_region: bool) -> None:
        change = self._change(node) if starts_region or self._moved & {*node.operands} else None
        if change is None:
            self.add(node)
            return
        order = channels_last_order(max(each.type.rank for each in node.operands))
        back = Transpose(tuple(map(order.index, range(len(order)))))
        for twin, result in zip(self._add_moved(node, change, order), node.results, strict=True):
            if twin is not result:
                self._moved.add(result)
                self.defer(Node(back, (twin,), (result,), origin=node.origin))

    def _add_moved(self, node: Node, change: Permuted, order: tuple[int, ...]) -> list[Tensor]:
        operands = tuple(
            self._operand(each, order, node) if moves else each
            for each, moves in zip(node.operands, change.operands, strict=True)
        )
        results = [self._twin(t, order) if change.results else t for t in node.results]
        self.add(replace(node, op=change.op, operands=operands, results=tuple(results)))
        return results

    def _first_step(self, tensor: Tensor) -> Node | None:
        """What quantises an input that the caller holds may as well write it in the new order.

        In the arena, it is better off overlapping its operand, which needs one order for both.
        """
        node = self.graph.producer(tensor)
        is_first = node and isinstance(node.op, Requantise) and node.operands[0] in self._outside
        return node if is_first else None

    def _change(self, node: Node) -> Permuted | None:
        """Only a constant can be given the axes that broadcasting would add."""
        rank = max(each.type.rank for each in node.operands)
        change = node.op.permuted(node.operand_types, channels_last_order(rank))
        if change is None or any(each.dtype.is_packed for each in node.result_types):
            return None
        moved = (each for each, moves in zip(node.operands, change.operands, strict=True) if moves)
        can_move = (
            not t.type.dtype.is_packed and (t.is_constant or t.type.rank == rank) for t in moved
        )
        return change if all(can_move) else None

    def _operand(self, tensor: Tensor, order: tuple[int, ...], reader: Node) -> Tensor:
        key = tensor, len(order)
        if key in self._twins:
            return self._twins[key]
        if first := self._first_step(tensor):
            self._add_moved(first, Permuted(first.op, (True,)), order)
            return self._twins[key]
        if tensor.value is None:
            twin = self._twin(tensor, order)
            self.defer(Node(Transpose(order), (tensor,), (twin,), origin=reader.origin))
            return twin
        value = tensor.value[(None,) * (len(order) - tensor.type.rank)].transpose(order)
        name = self.names.fresh(f"{tensor.name}.nhwc")
        self._twins[key] = Tensor(name, tensor.type.permuted(order), value)
        return self._twins[key]

    def _twin(self, tensor: Tensor, order: tuple[int, ...]) -> Tensor:
        twin = self.tensor(tensor, "nhwc", tensor.type.permuted(order), tensor.permuted(order))
        self._twins[tensor, len(order)] = twin
        return twin

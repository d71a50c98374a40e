"""Moving the channels of NCHW images to the last axis, where the kernels' vectors run.

A convolution or a pool starts a channels-last region, which grows through the operators that
don't mind the order of axes. Transposes join it to the rest; at an input that is a free view.
"""

from dataclasses import replace
from typing import TypeVar

from ir.graph import Graph, Node, Tensor
from ir.op import Op
from ir.ops.elementwise import Binary, Unary
from ir.ops.movement import Pad
from ir.ops.normalisation import ChannelAffine
from ir.ops.reduction import Reduce
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, ConvTranspose, Pool
from ir.ops.views import Concat, Split, Transpose
from ir.rewrite import Names

_T = TypeVar("_T")


def to_channels_last(graph: Graph) -> Graph:
    if not any(_starts_region(node) for node in graph.nodes):
        return graph
    rewriter = _Rewriter(graph)
    for node in graph.nodes:
        rewriter.add(node)
    for tensor in (*graph.outputs, *graph.kept, *(state.next for state in graph.states)):
        rewriter.restore(tensor)
    return replace(graph, nodes=tuple(rewriter.nodes))


def _starts_region(node: Node) -> bool:
    is_first = isinstance(node.op, Conv | ConvTranspose | Pool) and not node.op.channels_last
    return is_first and not _is_quantised(node)


def _is_quantised(node: Node) -> bool:
    return any(tensor.type.quantisation for tensor in (*node.operands, *node.results))


def _moved(axes: tuple[_T, ...]) -> tuple[_T, ...]:
    return (axes[0], *axes[2:], axes[1])


def _moved_op(op: Op, rank: int) -> Op | None:
    """The operator for channels-last operands, if there is one."""
    position = _moved(tuple(range(rank))).index
    match op:
        case Unary() | Binary():
            return op
        case Concat() | Split() | ChannelAffine():
            return replace(op, axis=position(op.axis))
        case Pad():
            return replace(op, before=_moved(op.before), after=_moved(op.after))
        case Resize():
            return replace(op, axes=tuple(map(position, op.axes)))
        case Reduce() if op.keep_dims or op.axes == tuple(range(2, rank)):
            return replace(op, axes=tuple(sorted(map(position, op.axes))))
    return None


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        self._names = Names(graph.tensors)
        self._twins: dict[Tensor, Tensor] = {}
        """Each tensor's channels-last form."""
        self._only_twins: dict[Tensor, Node] = {}
        """The tensors that nothing computes in their own form yet, with their first producers."""

    def add(self, node: Node) -> None:
        rank = node.operands[0].type.rank if node.operands else 0
        op = self._channels_last_op(node, rank)
        if op is None:
            for operand in node.operands:
                self.restore(operand)
            self.nodes.append(node)
            return
        is_per_channel = not isinstance(op, Binary)
        operands = tuple(
            self.restore(each)
            if is_per_channel and each.type.rank == 1
            else self._twin(each, node, rank)
            for each in node.operands
        )
        results = []
        for result in node.results:
            if result.type.rank == rank:
                self._twins[result], self._only_twins[result] = self._new_twin(result), node
            results.append(self._twins.get(result, result))
        self.nodes.append(replace(node, op=op, operands=operands, results=tuple(results)))

    def restore(self, tensor: Tensor) -> Tensor:
        """Make sure that the tensor exists in its own form."""
        producer = self._only_twins.pop(tensor, None)
        if producer is not None:
            last = tensor.type.rank - 1
            back = Transpose((0, last, *range(1, last)))
            self.nodes.append(Node(back, (self._twins[tensor],), (tensor,), origin=producer.origin))
        return tensor

    def _channels_last_op(self, node: Node, rank: int) -> Op | None:
        if _starts_region(node):
            assert isinstance(node.op, Conv | ConvTranspose | Pool)
            return replace(node.op, channels_last=True)
        if rank < 3 or _is_quantised(node) or self._only_twins.keys().isdisjoint(node.operands):
            return None
        ranks = {each.type.rank for each in node.operands if not each.is_constant}
        if ranks != {rank} or max(each.type.rank for each in node.operands) > rank:
            return None
        return _moved_op(node.op, rank)

    def _twin(self, tensor: Tensor, reader: Node, rank: int) -> Tensor:
        order = _moved(tuple(range(rank)))
        if tensor in self._twins and self._twins[tensor].type.rank == rank:
            return self._twins[tensor]
        if tensor.value is None:
            twin = self._new_twin(tensor)
            self.nodes.append(Node(Transpose(order), (tensor,), (twin,), origin=reader.origin))
        else:
            value = tensor.value[(None,) * (rank - tensor.type.rank)].transpose(order)
            twin = Tensor(self._twin_name(tensor), tensor.type.with_shape(value.shape), value)
        self._twins[tensor] = twin
        return twin

    def _new_twin(self, tensor: Tensor) -> Tensor:
        kind = tensor.type.with_shape(_moved(tensor.type.shape))
        provenance = tensor.permuted(_moved(tuple(range(kind.rank))))
        return Tensor(self._twin_name(tensor), kind, provenance=provenance)

    def _twin_name(self, tensor: Tensor) -> str:
        return self._names.fresh(f"{tensor.name}.nhwc")

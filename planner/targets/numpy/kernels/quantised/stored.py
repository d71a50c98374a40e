"""Operators that only pick stored values, which the plain kernels can do.

As in TensorFlow Lite Micro, these never look at their result's quantisation.
"""

from dataclasses import replace

from ir.graph import Node, Tensor
from ir.ops.elementwise import Binary, Cast, Max, Min, Where
from ir.ops.indexing import GatherND
from ir.ops.movement import Gather, Pad
from ir.ops.reduction import ArgReduce
from planner.targets.numpy.kernel import Kernel, kernel, kernel_for
from planner.targets.shared.fixed_point.scaling import affine, supported
from planner.targets.shared.fixed_point.unary import STORED


def _plain(tensor: Tensor) -> Tensor:
    return replace(tensor, type=replace(tensor.type, quantisation=None))


@kernel(ArgReduce, Cast, Gather, GatherND, Where, numbers="quantised")
def on_stored_values(node: Node) -> Kernel:
    operands, results = (tuple(map(_plain, each)) for each in (node.operands, node.results))
    return kernel_for(replace(node, operands=operands, results=results))


@kernel(Max, Min, numbers="quantised")
def extreme(node: Node) -> Kernel:
    assert isinstance(node.op, Binary)
    supported(node.op.activation is None, "it can't fuse an activation when it is quantised")
    return on_stored_values(node)


@kernel(Pad, numbers="quantised")
def pad(node: Node) -> Kernel:
    assert isinstance(node.op, Pad)
    value = affine(node.results[0], STORED).stored(node.op.value)
    return on_stored_values(replace(node, op=replace(node.op, value=value)))

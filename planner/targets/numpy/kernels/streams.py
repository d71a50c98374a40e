"""A stream's callbacks, for a run that is given whole arrays. The runtime binds them otherwise."""

from ir.graph import Node
from ir.ops.streams import Callback
from planner.targets.numpy.calls import binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.strided import copy_calls
from planner.targets.shared.streams import callback_contract


@kernel(Callback, numbers="any")
def callback(node: Node) -> Kernel:
    return Kernel(callback_contract(node), binder(lambda x, y, _: copy_calls(x[0], y[0])))

"""Quantised operators that pick, pad or join stored values, which the plain kernels can do.

Views and joins requantise where the quantisation changes. As in TensorFlow Lite Micro, the others
never look at their result's.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from ir.dtypes import Array
from ir.graph import Node, Tensor
from ir.ops.elementwise import Binary, Cast, Max, Min, Where
from ir.ops.indexing import GatherND
from ir.ops.movement import Gather, Pad
from ir.ops.reduction import ArgReduce
from ir.ops.views import Broadcast, Concat, Identity, Reshape, Slice, Split, Transpose
from planner.targets.numpy.kernel import Kernel, Thunk, kernel, kernel_for
from planner.targets.numpy.kernels.quantised.blockwise import blockwise_contract
from planner.targets.numpy.kernels.quantised.conversion import REQUANTISE_WIDENING, requantise
from planner.targets.shared.fixed_point.scaling import affine, supported
from planner.targets.shared.fixed_point.unary import STORED, requantisation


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


@kernel(Broadcast, Concat, Identity, Reshape, Slice, Split, Transpose, numbers="quantised")
def move(node: Node) -> Kernel:
    op, copy = node.op, on_stored_values(node)
    pairs = [(source, result) for source in node.operands for result in node.results]
    changes = {i: requantisation(*pair) for i, pair in enumerate(pairs) if _differ(*pair)}
    if not changes:
        return copy

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        parts = results
        if isinstance(op, Concat):
            ends = list(accumulate(each.shape[op.axis] for each in operands))
            parts = np.split(results[0], ends[:-1], op.axis)
        calls = [copy.bind(operands, results, scratch)] + [
            REQUANTISE_WIDENING.bind(requantise(change), [parts[i]], parts[i], scratch)
            for i, change in changes.items()
        ]

        def run() -> None:
            for call in calls:
                call()

        return run

    whole_bytes = max(REQUANTISE_WIDENING.nbytes(each.static_shape) for each in node.result_types)
    return Kernel(replace(blockwise_contract(node, whole_bytes), writes=copy.contract.writes), bind)


def _differ(source: Tensor, result: Tensor) -> bool:
    before, after = source.type.quantisation, result.type.quantisation
    if before is None or after is None:
        return False  # The same integers, with or without a meaning.
    # Moving a tensor's axes moves its per-axis scales with them.
    return before != after and None in (before.axis, after.axis)

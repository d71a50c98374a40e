"""What the contracts of all convolutions and matrix products share."""

import math
from collections.abc import Iterator, Sequence

from ir.dims import Shape
from ir.graph import Node
from ir.ops.spatial import Conv, ConvTranspose, Window
from passes.target import Accepts, dense
from planner.targets.c.kernel import Bound, Call
from planner.targets.c.kernels.images import check_window
from planner.targets.c.kernels.walks import copy_calls
from planner.targets.c.operands import Operand
from planner.targets.shared.leads import window_lead

_POINT = Window.of((1,))


def dense_channels(shape: Shape, strides: Shape) -> bool:
    return shape[-1] == 1 or strides[-1] == 1


def check_windows(node: Node) -> None:
    if isinstance(node.op, Conv | ConvTranspose):
        check_window(node.op.window, node.operands[0].type, node.op.channels_last)


def is_depthwise(node: Node) -> bool:
    """Whether the depthwise kernels suit the node."""
    op = node.op
    return (
        isinstance(op, Conv)
        and op.channels_last
        and op.groups == node.operands[0].type.shape[-1] == node.results[0].type.shape[-1] != 1
    )


def operand_strides(
    node: Node, x: Accepts, weights: Accepts, total: Accepts | None
) -> tuple[Accepts, ...]:
    """Scale and bias are dense. `total` is for a last operand that is added to the sum."""
    vectors = len(node.operands) - 2 - (total is not None)
    return (x, weights, *(dense,) * vectors, *([total] if total else []))


def product_leads(node: Node, pixels_ahead: int | None = None) -> dict[int, int]:
    """How far the result must trail the first operand.

    By default the kernel stores each element after reading for it. Otherwise, by the time that it
    last reads for a pixel, it may have stored `pixels_ahead` whole pixels from that one on.
    """
    op, x, y = node.op, node.operands[0].type, node.results[0].type
    if isinstance(op, Conv) and op.channels_last:
        window, groups = op.window, op.groups
    elif not isinstance(op, Conv | ConvTranspose) and node.operands[1].type.rank == 2:
        window, groups = _POINT, 1
        x, y = (t.with_shape((1, math.prod(t.static_shape[:-1]), t.shape[-1])) for t in (x, y))
    else:
        return {}
    if not x.nbytes or not y.nbytes:
        return {}
    lead = window_lead(x, y, window, groups if pixels_ahead is None else 1)
    if pixels_ahead is not None:
        lead += ((pixels_ahead - 1) * y.static_shape[-1] + 1) * y.itemsize
    return {0: lead} if lead < y.nbytes else {}


def staging_bytes(node: Node) -> int:
    """The scratch in which a convolution rearranges weights that aren't constant."""
    is_staged = isinstance(node.op, Conv | ConvTranspose) and not node.operands[1].is_constant
    return node.operands[1].type.nbytes if is_staged else 0


def staged(weights: Operand, order: Sequence[int], bound: Bound) -> tuple[Operand, Iterator[Call]]:
    """A copy in the scratch that is dense with its axes in this order, and the calls to make it."""
    assert bound.scratch
    source = weights.transposed(order)
    copy = Operand.dense(bound.scratch.base, weights.dtype, source.shape, bound.scratch.byte_offset)
    return copy, copy_calls(source, copy)

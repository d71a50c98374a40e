"""Quantised convolutions, transposed convolutions and matrix products."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.op import element_count
from ir.ops.linalg import MatMul
from ir.ops.spatial import Conv, ConvTranspose
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.accumulate import Accumulator, BlockSizes
from planner.targets.numpy.kernels.quantised.blockwise import blockwise_contract
from planner.targets.numpy.kernels.quantised.patches import Axis, channels_last, window_axes
from planner.targets.shared.fixed_point.products import check_product, product_parameters

_Run = Callable[[Accumulator, Array, Array, Array | None, Array], None]
"""Given x, the weights, the bias and the result."""


def _product_kernel(node: Node, sizes: BlockSizes, run: _Run) -> Kernel:
    check_product(node)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        accumulator = Accumulator.of(sizes, product_parameters(node), scratch)
        bias = operands[2] if len(operands) > 2 else None
        return lambda: run(accumulator, operands[0], operands[1], bias, results[0])

    # Batches, groups and phases each take a turn at these sizes.
    turns = max(element_count(node.results[0].type) // max(sizes.positions * sizes.channels, 1), 1)
    contract = blockwise_contract(node, sizes.whole().nbytes)
    return Kernel(contract, bind, block_count=lambda nbytes: turns * sizes.block_count(nbytes))


@kernel(MatMul, numbers="quantised")
def matmul(node: Node) -> Kernel:
    return _product_kernel(node, matrix_sizes(node), multiply_batches)


def matrix_sizes(node: Node) -> BlockSizes:
    rows, columns = node.results[0].type.static_shape[-2:]
    a = node.operands[0].type
    return BlockSizes(rows, columns, a.static_shape[-1], a.dtype)


def multiply_batches(
    accumulator: Accumulator, a: Array, b: Array, bias: Array | None, y: Array
) -> None:
    batch = y.shape[:-2]
    a, b = (np.broadcast_to(each, (*batch, *each.shape[-2:])) for each in (a, b))
    for index in itertools.product(*map(range, batch)):
        start = None if bias is None else np.broadcast_to(bias, y.shape)[index]
        accumulator.multiply(a[index], b[index].T, start, y[index])


@kernel(Conv, numbers="quantised")
def conv(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Conv)
    filters, *terms = node.operands[1].type.static_shape
    inputs, outputs = terms[-1 if op.channels_last else 0], filters // op.groups
    depthwise = inputs == 1 and op.groups > 1
    sizes = BlockSizes(
        math.prod(node.results[0].type.static_shape) // max(filters, 1),
        op.groups if depthwise else outputs,
        math.prod(terms),
        node.operands[0].type.dtype,
        depthwise,
    )

    def run(accumulator: Accumulator, x: Array, w: Array, bias: Array | None, y: Array) -> None:
        x, w, y = (channels_last(each, op.channels_last) for each in (x, w, y))
        axes = window_axes(op.window, x.shape[1:-1])
        for index in range(outputs if depthwise else op.groups):
            if depthwise:
                image, selected = x, slice(index, None, outputs)
            else:
                image, selected = x[..., _group(index, inputs)], _group(index, outputs)
            accumulator.correlate(image, axes, w[selected], bias, y, selected)

    return _product_kernel(node, sizes, run)


@kernel(ConvTranspose, numbers="quantised")
def conv_transpose(node: Node) -> Kernel:
    """The results that are a stride apart meet the same taps: they are an ordinary convolution."""
    op = node.op
    assert isinstance(op, ConvTranspose)
    weights, window = node.operands[1].type.static_shape, op.window
    inputs, outputs = weights[0] // op.groups, weights[-1 if op.channels_last else 1]
    size = math.prod(node.results[0].type.static_shape)
    sizes = BlockSizes(
        -(-size // max(outputs * op.groups * math.prod(window.strides), 1)),
        outputs,
        inputs * math.prod(window.size),
        node.operands[0].type.dtype,
    )

    def run(accumulator: Accumulator, x: Array, w: Array, bias: Array | None, y: Array) -> None:
        x, w, y = (channels_last(each, op.channels_last) for each in (x, w, y))
        axes = window_axes(window, x.shape[1:-1])
        phases = (range(min(a.stride, n)) for a, n in zip(axes, y.shape[1:-1], strict=True))
        for phase in itertools.product(*phases):
            slides, taps, positions = zip(*map(_phase, axes, phase), strict=True)
            for index in range(op.groups):
                group = _group(index, inputs)
                accumulator.correlate(
                    x[..., group],
                    list(slides),
                    w[group, *taps].swapaxes(0, -1),
                    bias,
                    y[:, *positions],
                    _group(index, outputs),
                )

    return _product_kernel(node, sizes, run)


def _phase(axis: Axis, phase: int) -> tuple[Axis, slice, slice]:
    """How the window slides for the results `phase::stride`; its taps; and those results."""
    common = math.gcd(axis.stride, axis.dilation)
    taps = [
        tap
        for tap in range(axis.size)
        if (phase + axis.before - tap * axis.dilation) % axis.stride == 0
    ]
    positions = slice(phase, None, axis.stride)
    if not taps:
        return Axis(axis.length, 0), slice(0), positions
    before = (taps[-1] * axis.dilation - phase - axis.before) // axis.stride
    slide = Axis(axis.length, len(taps), 1, axis.dilation // common, before)
    return slide, slice(taps[-1], None, -(axis.stride // common)), positions


def _group(index: int, size: int) -> slice:
    return slice(index * size, (index + 1) * size)

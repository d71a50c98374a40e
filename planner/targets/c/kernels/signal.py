"""Framing a signal, and Fourier transforms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ir.dims import fixed
from ir.dtypes import DType
from ir.graph import Node
from ir.ops.signal import Fourier, Frames
from passes.target import Contract, any_strides
from planner.targets.c.kernel import Bound, Call, Kernel, kernel, require_dtypes
from planner.targets.c.kernels.walks import copy_calls, row_calls
from planner.targets.c.operands import table

_COMPLEX_BYTES = 8


@kernel(Frames)
def frames(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Frames)

    def calls(bound: Bound) -> Iterator[Call]:
        (x,), (y,) = bound.operands, bound.results
        apart = x.strides[op.axis] * (op.step if y.shape[op.axis] != 1 else 0)
        strides = (*x.strides[: op.axis], apart, *x.strides[op.axis :])
        return copy_calls(replace(x, shape=y.shape, strides=strides), y)

    return Kernel(Contract(any_strides, any_strides, interleaves=True), calls)


@kernel(Fourier)
def fourier(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Fourier)
    require_dtypes(node.operands, DType.FLOAT32)
    length, is_mirrored = fixed(op.length), op.inverse and op.one_sided

    def calls(bound: Bound) -> Iterator[Call]:
        (x,), (y,) = bound.operands, bound.results
        fields = {
            "length": length,
            "inputs": min(x.shape[op.axis], length // 2 + 1 if is_mirrored else length),
            "outputs": y.shape[op.axis],
            "x_imaginary": x.strides[-1],
            "y_imaginary": y.strides[-1] if y.shape[-1] == 2 else 0,
            "has_imaginary_x": x.shape[-1] == 2,
            "is_mirrored": is_mirrored,
            "scale": 1 / length if op.inverse else 1.0,
        }
        turns = np.exp((2j if op.inverse else -2j) * np.pi / length * np.arange(length))
        roots = table("roots of unity", turns.view(float).tolist(), DType.FLOAT32)
        x, y = (each.transposed(range(len(x.shape) - 1)) for each in (x, y))
        return row_calls("fourier_f32", fields, x, y, op.axis, roots, bound.scratch)

    scratch_bytes = 2 * length * _COMPLEX_BYTES
    return Kernel(Contract(any_strides, any_strides, scratch_bytes=scratch_bytes), calls)

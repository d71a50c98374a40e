"""Framing a signal, and Fourier transforms of as many rows as scratch holds."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ir.dims import fixed
from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.signal import Fourier, Frames
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.packed import unpacking
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    Scratch,
    blocks,
    scratch_count,
    scratch_range,
    scratch_size,
)
from planner.targets.numpy.strided import copy_calls

# numpy's FFT keeps its twiddle factors and a row or two on the heap, where no plan counts them.
_LONGEST_TRANSFORM = 2048


@kernel(Frames)
@unpacking
def _frames(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Frames)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        windows = sliding_window_view(operands[0], op.length, op.axis)
        spaced = windows[*(slice(None),) * op.axis, :: op.step]
        return copy_calls(np.moveaxis(spaced, -1, op.axis + 1), results[0])

    return Kernel(Contract(any_strides, any_strides), binder(work))


@kernel(Fourier)
def _fourier(node: Node) -> Kernel:
    op, result = node.op, node.results[0].type
    assert isinstance(op, Fourier)
    length = fixed(op.length)
    number = np.complex128 if result.dtype.bits == 64 else np.complex64
    if length > _LONGEST_TRANSFORM:
        raise UnsupportedError(f"no kernel transforms more than {_LONGEST_TRANSFORM} points")

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        x, out = (np.moveaxis(each, op.axis, -2)[None] for each in (operands[0], results[0]))
        for block in blocks(out.shape[:-2], scratch_count(scratch.size, number) // length):
            rows = Scratch(scratch).take((*out[block].shape[:-2], length), number)
            yield partial(_transform, op, x[block][..., :length, :], rows, out[block])

    shape = result.static_shape
    most = scratch_size(math.prod(shape[:-1]) // shape[op.axis] * length, number)
    least, wanted = scratch_range(node, scratch_size(length, number), min(most, CACHE_BYTES))
    contract = Contract(any_strides, any_strides, scratch_bytes=least, wanted_scratch_bytes=wanted)
    return Kernel(contract, binder(work))


def _transform(op: Fourier, x: Array, rows: Array, out: Array) -> None:
    length = rows.shape[-1]
    parts = rows.view(rows.real.dtype).reshape(*rows.shape, 2)
    parts.fill(0)
    parts[..., : x.shape[-2], : x.shape[-1]] = x
    if op.inverse and op.one_sided:
        # Each frequency that is left out adds the same real part as its stored mirror image.
        rows[..., length // 2 + 1 :] = 0
        rows[..., 1 : (length + 1) // 2] *= 2
    (np.fft.ifft if op.inverse else np.fft.fft)(rows, out=rows)
    out[...] = parts[..., : out.shape[-2], : out.shape[-1]]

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

# numpy's FFT keeps its twiddle factors and a copy of a row on the heap, where no plan counts them.
# It keeps more if the length has a large prime factor, or if it is given several rows.
_SHORT, _LONGEST = 256, 2048
_SMALL_PRIMES = 2 * 3 * 5 * 7 * 11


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
    # numpy's forward transform works in double precision, on a copy if it is given less.
    number = np.complex64 if op.inverse and result.dtype.bits < 64 else np.complex128
    is_smooth = pow(_SMALL_PRIMES, length.bit_length(), length) == 0
    if length > (_LONGEST if is_smooth else _SHORT):
        raise UnsupportedError(
            f"no kernel transforms {length} points. Use at most {_SHORT}, "
            f"or at most {_LONGEST} with no prime factor above 11"
        )

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        x, out = (np.moveaxis(each, op.axis, -2)[None] for each in (operands[0], results[0]))
        for block in blocks(out.shape[:-2], scratch_count(scratch.size, number) // length):
            rows = Scratch(scratch).take((*out[block].shape[:-2], length), number)
            yield partial(_transform, op, x[block][..., :length, :], rows, out[block])

    shape = result.static_shape
    most = scratch_size(math.prod(shape[:-1]) // shape[op.axis] * length, number)
    scratch_needs = scratch_range(node, scratch_size(length, number), min(most, CACHE_BYTES))
    contract = Contract(any_strides, any_strides, **scratch_needs)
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
    for part in [rows] if length <= _SHORT else rows.reshape(-1, length):
        (np.fft.ifft if op.inverse else np.fft.fft)(part, out=part)
    out[...] = parts[..., : out.shape[-2], : out.shape[-1]]

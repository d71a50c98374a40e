"""Reductions over any axes, with any strides."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.op import element_count
from ir.ops.reduction import Reduce
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import FLOAT64, value_range, working_type
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.scratch import (
    NumpyType,
    Scratch,
    blocks,
    scratch_count,
    scratch_range,
    scratch_size,
)
from planner.targets.numpy.strided import TEMPORARY_BYTES, copy_calls


class Combining(NamedTuple):
    """How a reduction or a pool makes one value of many."""

    wide: NumpyType
    ufunc: np.ufunc
    identity: object

    @staticmethod
    def of(reduction: str, dtype: DType) -> "Combining":
        wide = working_type(dtype)
        if wide.kind not in "fiub":
            raise UnsupportedError(f"no kernel reduces {dtype}")
        if reduction in ("mean", "average") and wide.kind != "f":
            wide = FLOAT64
        lowest, highest = value_range(wide)
        ways: dict[str, tuple[np.ufunc, object]] = {
            "max": (np.maximum, lowest),
            "min": (np.minimum, highest),
            "prod": (np.multiply, 1),
        }
        return Combining(wide, *ways.get(reduction, (np.add, 0)))


@kernel(Reduce)
def reduce_kernel(node: Node) -> Kernel:
    op, result = node.op, node.results[0].type
    assert isinstance(op, Reduce)
    wide, combine, initial = Combining.of(op.reduction, result.dtype)
    reduce = partial(combine.reduce, dtype=wide, keepdims=True, initial=initial)
    is_staged = wide != result.dtype.numpy
    most = scratch_size(min(element_count(result), 1 << 14), wide) * is_staged
    scratch_needs = scratch_range(node, scratch_size(is_staged, wide), most)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        # The added axis makes a view of an array of rank 0.
        x, axes = operands[0][..., None], op.axes
        out = (results[0] if op.keep_dims else np.expand_dims(results[0], axes))[..., None]
        limit = TEMPORARY_BYTES // out.itemsize if np.may_share_memory(x, out) else out.size
        for block in blocks(out.shape, scratch_count(scratch.size, wide) if is_staged else limit):
            part = x[*(slice(None) if axis in axes else at for axis, at in enumerate(block))]
            totals = Scratch(scratch).take(out[block].shape, wide) if is_staged else out[block]
            yield partial(reduce, part, axes, out=totals)
            if op.reduction == "mean":
                yield partial(np.divide, totals, math.prod(x.shape[a] for a in axes), totals)
            yield from copy_calls(totals, out[block])

    contract = Contract(any_strides, any_strides, interleaves=True, **scratch_needs)
    return Kernel(contract, binder(work))

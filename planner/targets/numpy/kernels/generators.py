"""Tensors made from dimensions."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dims import fixed, fixed_shape
from ir.dtypes import Array
from ir.graph import Node
from ir.ops.movement import DimValues, Range
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel


@kernel(DimValues)
def _dim_values(node: Node) -> Kernel:
    assert isinstance(node.op, DimValues)
    values = fixed_shape(node.op.values)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        out = results[0]
        yield partial(np.copyto, out, np.reshape(values, out.shape), "unsafe")

    return Kernel(Contract(writes=any_strides), binder(work))


@kernel(Range)
def _range(node: Node) -> Kernel:
    assert isinstance(node.op, Range)
    start, step = fixed(node.op.start), node.op.step

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        out = results[0]
        yield partial(out.fill, np.array(step).astype(out.dtype))
        yield partial(out[:1].fill, np.array(start).astype(out.dtype))
        yield partial(np.add.accumulate, out, dtype=out.dtype, out=out)

    return Kernel(Contract(), binder(work))

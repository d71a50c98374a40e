"""numpy picks its inner loops by stride, and some of them are wrong. None may be reached."""

import inspect
from itertools import product

import numpy as np
import pytest

from ir.errors import PlannerError
from ir.ops import op_classes
from ir.ops.elementwise import Binary, Comparison, JoinText, Predicate, Unary
from planner.targets.numpy.evaluate import evaluate
from planner.targets.numpy.kernel import kernel_for
from planner.targets.numpy.scratch import fresh_scratch
from tests.support.kernels import node_for

STEPS = (1, 2, 4, 8, -1)
COUNT = 67
OPS = [
    op
    for op in op_classes().values()
    if issubclass(op, Unary | Binary | Predicate | Comparison)
    and op is not JoinText
    and all(each.default is not each.empty for each in inspect.signature(op).parameters.values())
]


def spread(values, step):
    array = np.zeros(COUNT * abs(step), values.dtype)[::step]
    array[...] = values
    return array


def operands_for(op, dtype):
    x = np.random.default_rng(0).normal(0, 3, COUNT).astype(dtype)
    if x.dtype.kind == "f":
        x[::7], x[3::11], x[5::13] = np.nan, np.inf, -np.inf
    return [x, x[::-1].copy()][: 2 if issubclass(op, Binary | Comparison) else 1]


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.__name__)
def test_results_do_not_depend_on_strides(op):
    tried = 0
    for dtype in (np.float32, np.float64, np.int32, np.int64, np.uint8):
        try:
            node, values = node_for(op(), *operands_for(op, dtype))
            kernel = kernel_for(node)
        except PlannerError:
            continue
        tried += 1
        (expected,) = evaluate(node, values)
        scratch = fresh_scratch(kernel.contract.wanted_scratch_bytes)
        for read, write in product(STEPS, STEPS):
            out = spread(np.zeros_like(expected), write)
            with np.errstate(all="ignore"):
                kernel.bind([spread(each, read) for each in values], [out], scratch)()
                assert np.allclose(out, expected, 1e-5, 1e-6, equal_nan=True), (dtype, read, write)
    assert tried

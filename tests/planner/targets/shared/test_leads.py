from itertools import product

import numpy as np
import pytest

from ir.dtypes import DType
from ir.ops.spatial import Window
from ir.types import TensorType
from planner.targets.shared.leads import elementwise_lead, pad_lead, window_lead


def shortest_lead(lowest_reads, operand, result):
    """From the lowest element that each element of the result reads, or None if it reads none."""
    return max(
        index * result.itemsize - read * operand.itemsize
        for index, read in enumerate([*lowest_reads])
        if read is not None
    )


def lowest_under_windows(operand, result, window, groups):
    for batch, y, x, channel in np.ndindex(result.shape):
        taps = [
            [
                at
                for tap in range(window.size[axis])
                if 0
                <= (
                    at := position * window.strides[axis]
                    - window.before[axis]
                    + tap * window.dilations[axis]
                )
                < operand.shape[1 + axis]
            ]
            for axis, position in enumerate((y, x))
        ]
        first = channel // (result.shape[3] // groups) * (operand.shape[3] // groups)
        reads = [np.ravel_multi_index((batch, *at, first), operand.shape) for at in product(*taps)]
        yield min(reads, default=None)


@pytest.mark.parametrize("seed", range(60))
def test_a_windows_lead_is_the_shortest_safe_one(seed):
    random = np.random.default_rng(seed)
    pair = lambda low, high: tuple(random.integers(low, high, 2).tolist())  # noqa: E731
    size, dilations = pair(1, 4), pair(1, 3) if seed % 3 == 0 else (1, 1)
    before, after = (tuple(int(random.integers(n)) for n in size) for _ in range(2))
    window = Window(size, pair(1, 4), dilations, before, after)
    (batch, groups), (depth, filters), spatial = pair(1, 3), pair(1, 4), pair(5, 8)
    dtype = (DType.INT8, DType.FLOAT32)[seed % 2]
    operand = TensorType(dtype, (batch, *spatial, groups * depth))
    result = TensorType(dtype, (batch, *window.positions(spatial), groups * filters))
    shortest = shortest_lead(lowest_under_windows(operand, result, window, groups), operand, result)
    lead = window_lead(operand, result, window, groups)
    assert lead == shortest if dilations == (1, 1) else lead >= shortest


def test_a_pads_lead_is_the_shortest_safe_one():
    operand, result = TensorType(DType.INT16, (2, 3, 4)), TensorType(DType.INT16, (2, 6, 5))
    sources = np.pad(np.arange(24).reshape(2, 3, 4), [(0, 0), (1, 2), (1, 0)], constant_values=-1)
    reads = (None if each < 0 else each for each in sources.flat)
    assert pad_lead(operand, result, (0, 1, 1)) == shortest_lead(reads, operand, result)


def test_only_a_widening_conversion_needs_a_lead():
    narrow, wide = TensorType(DType.INT8, (10,)), TensorType(DType.FLOAT32, (10,))
    assert elementwise_lead(narrow, wide) == shortest_lead(range(10), narrow, wide) == 27
    assert elementwise_lead(wide, narrow) == 0

"""Views of constants give the same elements however the constant is stored."""

import numpy as np
import pytest

from planner.targets.c.operands import array_operand, merged

DENSE = np.arange(4 * 6 * 5, dtype=np.float32).reshape(4, 6, 5)
STORED = {
    "dense": DENSE,
    "transposed": DENSE.transpose(2, 0, 1),
    "with gaps": DENSE[:, ::2, 1:],
    "backwards": DENSE[::-1, :, ::-1],
}


@pytest.mark.parametrize("kind", STORED)
def test_a_view_of_a_constant_has_numpys_elements(kind):
    random = np.random.default_rng(0)
    for _ in range(200):
        expected = STORED[kind]
        operand = array_operand("w", expected)
        if random.random() < 0.3:
            (operand,) = merged([operand])
            expected = expected.reshape(operand.shape)
        for axis, dim in enumerate(expected.shape):
            picked = range(dim)[random.integers(dim) :: random.choice([1, 1, 2, 7, -1])]
            operand, expected = operand.sliced(axis, picked), expected.take(picked, axis)
        order = random.permutation(expected.ndim).tolist()
        np.testing.assert_array_equal(operand.transposed(order).values(), expected.transpose(order))


def test_a_transposed_constant_is_read_where_it_is():
    part = array_operand("w", DENSE.T).sliced(0, range(1, 4)).transposed((None, 2, 0, 1))
    assert np.shares_memory(part.values(), DENSE)

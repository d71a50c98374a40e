import numpy as np
import pytest

from ir.build.builder import GraphBuilder
from ir.ops.linalg import MatMul
from planner.targets.numpy.target import NumpyTarget

WEIGHTS = np.arange(64, dtype=np.float32).reshape(8, 8)


def lowered_weights(weights):
    builder = GraphBuilder()
    y = builder.apply(MatMul(), builder.input("x", (2, len(weights))), builder.constant(weights))
    return NumpyTarget().lower(builder.build(y)).nodes[0].operands[1].value


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS.T, WEIGHTS[:, 2:5], WEIGHTS[::2].T])
def test_weights_that_blas_can_read_stay_views(weights):
    assert np.shares_memory(lowered_weights(weights), WEIGHTS)


@pytest.mark.parametrize(
    "weights",
    [
        WEIGHTS[:, ::2],
        WEIGHTS[::-1],
        np.broadcast_to(WEIGHTS[0], (8, 8)),
        np.frombuffer(b"\0" + WEIGHTS.tobytes(), np.float32, offset=1).reshape(8, 8),
    ],
)
def test_awkward_weights_are_copied_once(weights):
    value = lowered_weights(weights)
    assert value.flags.c_contiguous and value.flags.aligned and not value.flags.writeable
    np.testing.assert_array_equal(value, weights)

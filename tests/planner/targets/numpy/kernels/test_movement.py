import ml_dtypes
import numpy as np
import pytest

from ir.build.builder import GraphBuilder
from ir.dtypes import DType, pack
from ir.errors import InputError, UnsupportedError
from ir.ops.movement import Gather, Pad
from ir.ops.views import Broadcast, Concat, Identity, Reshape, Slice, Split, Transpose
from ir.types import Quantisation
from planner.targets.numpy.evaluate import evaluate
from planner.targets.numpy.kernel import kernel_for
from planner.targets.numpy.kernels.views import concat_kernel
from planner.targets.numpy.scratch import fresh_scratch
from tests.support.kernels import assert_computes, every_result, node_for

INDICES = np.int32([[2, -1], [0, -3]])
MOVES = [
    (Identity(), lambda x: [x]),
    (Reshape((5, 9)), lambda x: [x.reshape(5, 9)]),
    (Transpose((2, 0, 1)), lambda x: [x.transpose(2, 0, 1)]),
    (Slice((2, 1, 4), (3, 1, 3), (-1, 1, -2)), lambda x: [x[::-1, 1:2, ::-2]]),
    (Slice((0, 0, 0), (3, 0, 5)), lambda x: [x[:, :0]]),
    (Split(2, (2, 0, 3)), lambda x: np.split(x, [2, 2], 2)),
    (Broadcast((2, 3, 3, 5)), lambda x: [np.stack([x, x])]),
    (
        Pad((0, 1, 2), (1, 0, 1), "edge"),
        lambda x: [x[[0, 1, 2, 2]][:, [0, 0, 1, 2]][..., [0, 0, 0, 1, 2, 3, 4, 4]]],
    ),
]
DTYPES = [np.float32, np.bool_, ml_dtypes.float8_e5m2, ml_dtypes.int4, ml_dtypes.uint2, object]


def assert_moves(op, values, expected):
    for results in every_result(op, *values):
        for result, wanted in zip(results, expected, strict=True):
            assert result.tolist() == pack(wanted, DType.of(wanted.dtype)).tolist()


@pytest.mark.parametrize("dtype", DTYPES)
def test_elements_of_any_dtype_move_as_in_numpy(dtype):
    x = np.random.default_rng(0).integers(0, 4, (3, 3, 5)).astype(np.float32).astype(dtype)
    for op, move in MOVES:
        assert_moves(op, [x], move(x))
    assert_moves(Concat(1), [x, x[:, :0], x[:, 1:]], [np.concatenate([x, x[:, 1:]], 1)])
    assert_moves(Gather(1), [x, INDICES], [x.take(INDICES, 1)])


def test_rank_zero():
    x = np.array(3, np.float32)
    for op in (Identity(), Slice((), ()), Transpose(()), Pad((), ()), Reshape(())):
        assert_computes(op, [x], x)
    assert_computes(Gather(), [np.float32([4, 5]), np.array(-1)], 5)


@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "edge", "wrap"])
@pytest.mark.parametrize("seed", range(8))
def test_pad_matches_numpy_even_past_one_period(mode, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(100, size=rng.integers(1, 5, 3))
    widths = rng.integers(0, 8, (3, 2))
    options = {"constant_values": 7} if mode == "constant" else {}
    op = Pad(*(tuple(each) for each in widths.T.tolist()), mode, 7)
    assert_computes(op, [x], np.pad(x, widths, mode, **options), seed)


def test_gather_with_batches_and_many_blocks():
    rng = np.random.default_rng(0)
    data, indices = rng.random((2, 3, 50, 40)), rng.integers(-50, 50, (2, 70))
    expected = [each.take(chosen, 1) for each, chosen in zip(data, indices, strict=True)]
    assert_computes(Gather(2, batch_rank=1), [data, indices], expected)


@pytest.mark.parametrize("indices", [np.int64([0, 3]), np.int8([-4]), np.uint64([2**64 - 1])])
def test_a_bad_index_is_named(indices):
    with pytest.raises(InputError, match=f"index {indices[-1]}, but its axis has 3"):
        evaluate(*node_for(Gather(), np.zeros(3), indices))


def test_concat_copies_only_the_parts_that_are_not_in_place():
    whole = np.float32([1, 2, 0, 0])
    kernel = kernel_for(node_for(Concat(0), whole[:2], whole[2:])[0])
    kernel.bind([whole[:2], np.float32([3, 4])], [whole], fresh_scratch(0))()
    assert whole.tolist() == [1, 2, 3, 4]
    whole.flags.writeable = False
    kernel.bind([whole[:2], whole[2:]], [whole], fresh_scratch(0))()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (Quantisation((0.5,), (0,)), Quantisation((0.25,), (0,))),
        (Quantisation((0.5, 1), (0, 0), 1), Quantisation((1, 0.5), (0, 0), 1)),
    ],
)
def test_a_join_that_requantises_is_not_a_plain_copy(old, new):
    builder = GraphBuilder()
    x = builder.input("x", (2, 2), "int8", old)
    builder.apply(Concat(0), x, x, quantisation=new)
    with pytest.raises(UnsupportedError, match="quantised differently"):
        concat_kernel(builder.nodes[0])

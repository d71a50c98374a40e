import ml_dtypes
import numpy as np
import pytest

import planner
from ir.dtypes import DType, pack, unpack
from planner import ops


def test_layers_compute_what_numpy_does():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 6)).astype("f"), rng.normal(size=(3, 4))
    b = planner.Builder()
    left, right = b.split(b.input("x", (2, 6)), [3, 3], axis=-1)
    product = b.matmul(b.tanh(b.sub(b.mul(left, 2), right)), w, bias=[1, 2, 3, 4])
    joined = b.concat([b.relu(product), b.slice(left, 1, 1, 3)], axis=1)
    result = b.mean(b.reshape(b.transpose(joined, (1, 0)), (-1, 3)), [-1])
    y = planner.Runtime(planner.compile(b.build({"y": result}))).run({"x": x})["y"]
    hidden = np.maximum(np.tanh(x[:, :3] * 2 - x[:, 3:]) @ w + [1, 2, 3, 4], 0)
    np.testing.assert_allclose(y, np.hstack([hidden, x[:, 1:3]]).T.reshape(-1, 3).mean(1), 1e-5)


def test_outputs_take_the_names_that_they_are_given():
    b = planner.Builder()
    x = b.input("x", (4,))
    a = b.relu(x)
    assert [t.name for t in b.build({"p": a, "q": x, "r": a}).outputs] == ["p", "q", "r"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda b, x: b.add(x, np.ones(3), name="sum"),
            r"Add sum on \(float32\[2,4\], .*broadcast",
        ),
        (lambda b, x: b.matmul(x, x), "inner dimensions 4 and 2 differ"),
        (lambda b, x: b.reshape(x, (3, 3)), "another number of elements"),
        (lambda b, x: b.slice(x, 1, 2, 5), "outside axis 1"),
        (lambda b, x: b.apply(ops.Split(0, (1, 1)), x), r"2 result\(s\), not 1"),
        (lambda b, x: b.build(b.relu(x, name="x")), "two tensors are named x"),
        (lambda b, x: b.build(planner.Builder().input("z", ())), "reads z before"),
        (lambda b, x: b.input("z", (1,) * 33), "rank is 33, past the limit"),
        (lambda b, x: b.input("z", (1 << 30, 1 << 30)), "size in bytes is .* past the limit"),
        (lambda b, x: b.input("z", (-1,)), "negative dimension"),
        (lambda b, x: b.input("z", (1,), "quaternion"), "unknown dtype"),
        (lambda b, x: b.update(x, x), "not a state"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    b = planner.Builder()
    with pytest.raises(planner.PlannerError, match=message):
        mistake(b, b.input("x", (2, 4)))


def test_packed_values_fill_the_low_bits_first():
    values = np.array([1, -2, 7], ml_dtypes.int4)
    assert pack(values, DType.INT4).tolist() == [0xE1, 0x07]
    assert unpack(pack(values, DType.INT4), DType.INT4, (3,)).tolist() == [1, -2, 7]

import numpy as np
import pytest

import planner
from planner import ops


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: b.input("y", (None, 3)), "bounded_dim"),
        (lambda b, x: b.input("y", (2.5, 3)), "2.5"),
        (lambda b, x: b.input("y", 3), "Give a list"),
        (lambda b, x: b.input(3, (2,)), "Give a string"),
        (lambda b, x: b.constant([[1], [1, 2]]), "can't be a constant"),
        (lambda b, x: b.constant(300, "int8"), "300 can't be a constant of int8"),
        (lambda b, x: b.constant([9], "int4"), "can't be a constant of int4"),
        (lambda b, x: b.add(b.input("i", (2,), "int32"), 0.5), "0.5 can't be a constant of int32"),
        (lambda b, x: b.add(2.0, x), "2.0 is not a tensor"),
        (lambda b, x: b.concat([x, np.ones(2)]), "not a tensor"),
        (lambda b, x: b.build("y"), "Give a list"),
        (lambda b, x: b.update(b.state("s", [1.0]), 3), "3 is not a tensor"),
        (lambda b, x: b.mean(x, 1), "Give a list"),
        (lambda b, x: b.slice(x, 1, 0, None), "stop is None"),
        (lambda b, x: b.slice(x, 9, 0, 1), "from 0 to 3"),
        (lambda b, x: b.conv(x, np.ones((1, 1, 2, 2)), padding="same"), "padding is 'same'"),
        (lambda b, x: b.conv(x, np.ones((1, 1, 2, 2)), activation="relu"), "activation of Conv"),
        (lambda b, x: b.pool(x, "avg", 2), "max, average"),
        (lambda b, x: b.apply(ops.Relu, x), "not an operator"),
        (lambda b, x: b.apply(ops.Cast(np.int8), x), "dtype of Cast: expected one of .*int8"),
        (lambda b, x: planner.bounded_dim("n", 1, 2.5), "two whole numbers"),
        (lambda b, x: planner.Quantisation(0.5, 0), "a list of scales"),
        (lambda b, x: planner.parse_graph(None), "Give a string"),
        (lambda b, x: planner.format_graph(b), "not a graph"),
    ],
)
def test_a_slip_is_named_where_it_is_made(mistake, message):
    b = planner.Builder()
    with pytest.raises(planner.PlannerError, match=message):
        mistake(b, b.input("x", (1, 1, 4, 4)))


def test_lists_and_names_become_what_the_text_form_reads_back():
    b = planner.Builder()
    turned = b.apply(ops.Transpose([np.int64(1), 0]), b.input("x", np.array([2, 3])))
    built = b.build(b.apply(ops.Cast("int8"), turned))
    read = planner.parse_graph(planner.format_graph(built))
    assert [node.op for node in built.nodes] == [node.op for node in read.nodes]


def test_an_operators_fields_are_converted_or_refused_as_it_is_made():
    op = ops.Reduce("mean", np.array([1, 2]), keep_dims=np.int32(0))
    assert op.keep_dims is False and op.axes == (1, 2) and type(op.axes[0]) is int
    window = ops.Pool("max", ops.Window([2], [np.int64(1)], [1], [0], [0])).window
    assert window.size == (2,) and type(window.strides[0]) is int
    with pytest.raises(planner.GraphError, match="keep_dims of Reduce: expected bool"):
        ops.Reduce("mean", (1,), keep_dims=2)

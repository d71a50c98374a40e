"""An operator that is computed in pieces gives exactly what it gives whole."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from ir.graph import Node, Tensor
from ir.ops.linalg import MatMul
from ir.ops.partial import Finish, PartialMatMul, PartialSum
from ir.ops.reduction import Reduce
from ir.ops.spatial import Pool, Window
from tests.support.kernel_runs import WAYS, assert_matches, run_node
from tests.support.quantised_cases import build_case
from tests.support.tflm import import_model, random_inputs


def _case(name, dtype, seed):
    """The model's last node, and values for its operands."""
    data = build_case(name, dtype, seed)
    node = import_model(data).graph.nodes[-1]
    return node, [random_inputs(data, 1, seed)[0][0], *(each.value for each in node.operands[1:])]


def _run(op, types, values, way, quantisation=None):
    types = tuple(t.with_shape(v.shape) for t, v in zip(types, values, strict=True))
    result = Tensor("y", replace(op.infer(types)[0], quantisation=quantisation))
    node = Node(op, tuple(Tensor(f"x{i}", each) for i, each in enumerate(types)), (result,))
    return result.type, run_node(node, values, way)[0]


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize("seed", range(8))
def test_a_row_with_its_own_padding_is_that_row_of_the_whole(name, seed):
    node, (x, *others) = _case(name, "int8", seed)
    (whole,), window = run_node(node, [x, *others]), node.op.window
    for row in range(whole.shape[1]):
        start = row * window.strides[0] - window.before[0]
        stop = start + window.reach(0)
        before, after = max(-start, 0), max(stop - x.shape[1], 0)
        cut = replace(window, before=(before, window.before[1]), after=(after, window.after[1]))
        values = [x[:, start + before : stop - after], *others]
        op, numbers = replace(node.op, window=cut), node.results[0].type.quantisation
        _, piece = _run(op, node.operand_types, values, WAYS[row % len(WAYS)], numbers)
        assert_matches(piece, whole[:, row : row + 1])


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "MAX_POOL_2D"])
def test_channels_first_gives_the_same_results(name):
    for seed in range(4):
        node, values = _case(name, "int8", seed)
        types = list(node.operand_types)
        if name == "TRANSPOSE_CONV":
            types[1] = replace(types[1], quantisation=replace(types[1].quantisation, axis=1))
        moved = [np.moveaxis(each, -1, 1) if each.ndim == 4 else each for each in values]
        op, numbers = replace(node.op, channels_last=False), node.results[0].type.quantisation
        _, found = _run(op, types, moved, "tight", numbers)
        assert_matches(np.moveaxis(found, 1, -1), run_node(node, values)[0])


def _in_three(length):
    return [slice(a, b) for a, b in pairwise(np.linspace(0, length, 4).astype(int))]


def _finished(op, types, totals, others, way, numbers):
    """The operator's result, from the type and the value of its totals."""
    operands = (totals[0], *types[2:])
    return _run(Finish(op, tuple(types)), operands, [totals[1], *others], way, numbers)[1]


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("seed", range(8))
def test_a_mean_can_be_summed_in_pieces(dtype, seed):
    node, (x,) = _case("AVERAGE_POOL_2D", dtype, seed)
    types, numbers, way = (
        node.operand_types,
        node.results[0].type.quantisation,
        WAYS[seed % len(WAYS)],
    )
    totals = ()
    for rows in _in_three(x.shape[1]):
        op = PartialSum((1, 2), carried=bool(totals))
        totals = _run(op, (*types, *totals[:1]), [x[:, rows], *totals[1:]], way)
    for op in (
        Pool("average", Window.of(x.shape[1:3]), True, activation=node.op.activation),
        Reduce("mean", (1, 2), keep_dims=False),
        Reduce("sum", (1, 2)),
    ):
        _, expected = _run(op, types, [x], "roomy", numbers)
        assert_matches(_finished(op, types, totals, [], way, numbers), expected)


@pytest.mark.parametrize("seed", range(12))
def test_a_matrix_product_can_be_summed_in_pieces(seed):
    node, (a, b, *bias) = _case("FULLY_CONNECTED", "int8", seed)
    assert isinstance(node.op, MatMul)
    types, way, totals = node.operand_types, WAYS[seed % len(WAYS)], ()
    for part in _in_three(len(b)):
        values = [a[:, part], b[part], *totals[1:]]
        totals = _run(PartialMatMul(carried=bool(totals)), (*types[:2], *totals[:1]), values, way)
    found = _finished(node.op, types, totals, bias, way, node.results[0].type.quantisation)
    assert_matches(found, run_node(node, [a, b, *bias])[0])

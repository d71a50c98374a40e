"""Graphs of every kind behind the runtime: layouts, sharing and control flow."""

from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.ops.spatial import Conv, Pool
from ir.ops.views import Transpose
from tests.support.c_programs import Exported
from tests.support.graphs import graph
from tests.support.kernel_runs import assert_matches
from tests.support.random_graphs import random_model
from tests.support.runs import dirty_arena
from tests.support.tflm import import_model, random_inputs, run_tflm
from tests.support.tflm_models import CONTROL_FLOW


def run(plan, feeds):
    return planner.Runtime(plan, dirty_arena(plan)).run(feeds)


def assert_like_numpy(source, feeds, **options):
    expected = run(planner.compile(source, without=["reuse"]), feeds)
    plan = planner.compile(source, target="c", **options)
    for name, value in run(plan, feeds).items():
        tolerance = 1e-4 * max(1, np.abs(expected[name]).max())
        np.testing.assert_allclose(value, expected[name], rtol=0, atol=tolerance, err_msg=name)
    return plan


def image_network():
    random, builder = np.random.default_rng(0), planner.Builder()

    def weights(*shape):
        return random.normal(0, 0.2, shape).astype(np.float32)

    x = builder.input("x", (1, 3, 20, 12))
    first = builder.relu(builder.conv(x, weights(8, 3, 3, 3), padding=1), name="first")
    second = builder.conv(first, weights(8, 1, 3, 3), padding=1, groups=8)
    gate = builder.sigmoid(builder.mean(second, (2, 3), keep_dims=True))
    gated = builder.add(builder.mul(second, gate), weights(8, 1, 1))
    joined = builder.concat([first, gated], 1)
    return builder.build({"y": builder.conv(joined, weights(4, 16, 1, 1))})


@pytest.mark.parametrize("options", [{}, {"budget": "min"}, {"io": "caller"}, {"keep": ["first"]}])
def test_images_are_channels_last_between_the_input_and_the_output(options):
    feeds = {"x": np.random.default_rng(1).normal(size=(1, 3, 20, 12)).astype(np.float32)}
    plan = assert_like_numpy(image_network(), feeds, **options)
    ops = [node.op for node in plan.memory.graph.nodes]
    assert all(op.channels_last for op in ops if isinstance(op, Conv | Pool))
    if "budget" not in options:
        assert sum(isinstance(op, Transpose) for op in ops) == 2 + ("keep" in options)
    planner.check(plan, feeds)


def test_a_check_finds_a_wrong_tensor_that_the_output_hides():
    """A softmax ignores a shift, so only the tensor before it shows that the C differs."""
    source = "constant c: float32[] = {}  a = Add(x, c)  y = Softmax(a, axis=0)  return y"
    plan, shifted = (
        planner.compile(graph("x: float32[8]", source.format(shift)), target="c")
        for shift in (1, 2)
    )
    assert planner.check(plan).tensors == 2
    with pytest.raises(planner.VerificationError, match=r"step 0 \(Add a\) gives a wrong a"):
        planner.check(replace(plan, memory=shifted.memory))


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_graphs_match_numpy(first):
    supported = 0
    for seed in range(first, first + 20):
        model, feeds = random_model(seed)
        try:
            assert_like_numpy(model, feeds, io="caller" if seed % 3 == 0 else "arena")
            supported += 1
        except planner.UnsupportedError as error:
            assert "Scan" in str(error) or "stack" in str(error), seed
    assert supported > 15


@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_control_flow_matches_tflm(name):
    data = CONTROL_FLOW[name]()
    plan, runs = planner.compile(import_model(data).graph, target="c"), random_inputs(data, 6)
    runtime = planner.Runtime(plan, dirty_arena(plan))
    for inputs, expected in zip(runs, run_tflm(data, runs), strict=True):
        found = runtime.run(dict(zip(plan.inputs, inputs, strict=True)))
        for value, right in zip(found.values(), expected, strict=True):
            assert_matches(value, right)


def test_outputs_may_be_inputs_constants_empty_or_repeated():
    source = graph(
        "x: float32[2], none: float32[0]",
        "constant c: int16[2] = [7, -7]\ny = Neg(none)\nreturn x, c, y, c",
    )
    feeds = {"x": np.float32([1, 2]), "none": np.float32([])}
    for io in ("arena", "caller"):
        plan = planner.compile(source, target="c", io=io)
        (exported,) = Exported(plan).run([feeds.values()], "portable")
        assert [each.tolist() for each in exported] == [[1, 2], [7, -7], [], [7, -7]]
        assert [each.tolist() for each in run(plan, feeds).values()][:3] == [[1, 2], [7, -7], []]


@pytest.mark.parametrize("io", ["arena", "caller"])
def test_state_starts_at_its_initial_value_and_may_be_an_output(io):
    builder = planner.Builder()
    total = builder.state("total", np.float32([1, 2]))
    added = builder.add(total, builder.input("x", (2,)))
    builder.update(total, added)
    plan = planner.compile(builder.build([total, added]), target="c", io=io)
    found = Exported(plan).run([[np.float32([10, 10])]] * 2, "portable")
    assert np.array(found).tolist() == [[[1, 2], [11, 12]], [[11, 12], [21, 22]]]

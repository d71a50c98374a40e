"""A state that is a delay line becomes a ring, and nothing that users see changes."""

import numpy as np
import pytest

import planner
from ir.ops.delay import Advance, Delay
from planner.runtime.check.compare import check
from tests.planner.targets.c.test_kernels import Cases
from tests.support.needs import need_data

LINE = """graph g(x: float32[1,2,{hop}], past: float32[1,2,8]) {{
  constant w: float32[1,2,3] = [1.0, 2.0, -3.0, 0.5, 4.0, 1.0]
  joined = Concat(past, x, axis=2)
  next = Slice(joined, starts=[0,0,{start}], sizes=[1,2,8])
  y = Conv(joined, w, window=Window(size=[3], strides=[1], dilations=[4], before=[0], after=[0]))
  {more}
  return y, next{returned}
}}"""


def plans(hop=3, start=None, more="", returned="", **options):
    """With rings, and with every state copied."""
    text = LINE.format(hop=hop, start=hop if start is None else start, more=more, returned=returned)
    return [
        planner.compile(planner.parse_graph(text), state={"past": "next"}, without=each, **options)
        for each in ([], ["in-place"])
    ]


def delays(plan):
    return [node.op for node in plan.memory.graph.nodes if isinstance(node.op, Delay)]


def assert_alike(both, runs=7):
    random, runtimes = np.random.default_rng(0), list(map(planner.Runtime, both))
    for run in range(runs):
        feeds = {"x": random.standard_normal(both[0].inputs["x"].shape, "float32")}
        ringed, copied = ({**each.run(feeds), **each.read_state()} for each in runtimes)
        assert ringed.keys() == copied.keys()
        for name, value in copied.items():
            np.testing.assert_allclose(ringed[name], value, atol=1e-5)
        if run == 3:
            past = random.standard_normal((1, 2, 8), "float32")
            for each in runtimes:
                each.set_state({"past": past})


def test_a_dilated_window_takes_only_its_taps_from_the_ring():
    both = plans()
    assert delays(both[0]) == [Delay(2, (((0, 3), (4, 7)),))]
    assert not delays(both[1])
    assert_alike(both)


@pytest.mark.parametrize(
    "changes",
    [
        {"hop": 5},
        {"keep": ["joined"]},
        {"more": "z = Relu(joined)", "returned": ", z"},
        {"more": "z = Relu(next)", "returned": ", z"},
        {
            "more": "z = Slice(joined, starts=[0,1,2], sizes=[1,1,4], steps=[1,1,2])",
            "returned": ", z",
        },
    ],
)
def test_any_reader_sees_the_positions_in_order(changes):
    both = plans(**changes)
    assert delays(both[0])
    assert_alike(both)


@pytest.mark.parametrize(
    "changes", [{"start": 2}, {"hop": 8}, {"more": "z = Relu(past)", "returned": ", z"}]
)
def test_any_other_state_is_left_alone(changes):
    assert not delays(plans(**changes)[0])


@pytest.mark.parametrize("target", ["numpy", pytest.param("c", marks=pytest.mark.slow)])
def test_a_causal_stack_holds_no_copy_of_its_state(target):
    plan = planner.compile(need_data("cases/causal_stack.onnx"), target=target, state={"b*": "n*"})
    assert plan.arena_bytes < 8192
    assert plan.state_bytes < 65_280 + 1024
    check(plan)


@pytest.mark.slow
def test_the_c_kernels_keep_to_their_contracts():
    cases = Cases()
    for dtype, shape, axis in (
        ("int8", (7, 3), 0),
        ("int32", (2, 3, 7), 2),
        ("int16", (2, 7, 3), 1),
    ):
        for oldest in map(np.int32, range(7)):
            ring = cases.integers(dtype, *shape)
            new = cases.integers(dtype, *shape).take(range(3), axis)
            cases.op(Delay(axis, (((0, 7),), ((1, 3), (5, 6)))), ring, oldest, new)
            cases.op(Advance(7, 3), oldest)
    cases.check("portable")

"""A sliding plan gives, after every hop, what the unchanged model gives on the whole window."""

import json
from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.ops.delay import Advance
from planner.runtime.check.compare import check
from tests.support.c_programs import Exported
from tests.support.mutations import ROUNDS
from tests.support.needs import need_data
from tests.support.runs import command
from tests.support.sliding import (
    assert_same_outputs,
    assert_slides,
    hops_and_outputs,
    random_time_network,
)


def graph_of(body, inputs="x: float32[1,1,12]"):
    weights = "constant w: float32[1,1,3] = [1.0, 2.0, -3.0]"
    return planner.parse_graph(f"graph g({inputs}) {{ {weights} {body} return y }}")


def conv(x="x", stride=1, dilation=1, padding=0):
    window = f"strides=[{stride}], dilations=[{dilation}], before=[{padding}], after=[{padding}]"
    return f"Conv({x}, w, window=Window(size=[3], {window}))"


@pytest.mark.parametrize("seed", range(12 * ROUNDS))
def test_random_networks_slide(seed):
    graph, hop = random_time_network(seed)
    assert_slides(graph, 1, hop)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 100 + 60 * ROUNDS))
def test_more_random_networks_slide_with_other_options(seed):
    options = ({"budget": "min"}, {"io": "caller"}, {"without": ["reuse"]}, {"without": ["fusion"]})
    graph, hop = random_time_network(seed)
    assert_slides(graph, 1, hop, **options[seed % 4])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 200 + 5 * ROUNDS))
def test_random_networks_slide_in_sanitized_c(seed):
    graph, hop = random_time_network(seed)
    hops, expected = hops_and_outputs(graph, 1, hop)
    plan = planner.compile(graph, target="c", slide=(1, hop), budget=(None, "min")[seed % 2])
    assert_same_outputs(Exported(plan).run([[each] for each in hops], "portable"), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "hop", "work"),
    [
        ("tflite/sww.tflite", 1, 46_040),
        ("tflite/micro_speech.tflite", 80, 92_800),
        ("tflite/kws.tflite", 2, 1_105_408),
    ],
)
def test_keyword_models_slide_bit_for_bit_with_the_least_work(name, hop, work):
    plan = assert_slides(need_data(name), 1, hop, target="c")
    assert plan.memory.sliding.multiply_accumulates == work


@pytest.mark.parametrize(
    "last",
    [
        "y = Slice(c, starts=[0,0,7], sizes=[1,1,1])",
        "constant i: int64[] = -1 y = Gather(c, i, axis=2)",
    ],
)
def test_only_the_past_that_is_read_is_state(last):
    plan = assert_slides(graph_of(f"c = {conv(dilation=2)} {last}"), 2, 1)
    assert plan.inputs["x"].shape == (1, 1, 1)
    states = planner.Runtime(plan).read_state()
    assert {name: each.shape for name, each in states.items()} == {"x.past": (1, 1, 4)}
    assert plan.memory.sliding.multiply_accumulates == 3


@pytest.mark.parametrize(
    ("body", "reason", "work"),
    [
        (f"y = {conv(padding=1)}", "padding changes the window's ends, from Conv y on", 6),
        (f"s = Softmax(x, axis=2) y = {conv('s')}", "Softmax s reads the whole window", 30),
        (
            f"constant p: float32[12] = {np.arange(12.0).tolist()} s = Add(x, p) y = {conv('s')}",
            "Add s has other values of p at each position",
            30,
        ),
    ],
)
def test_what_is_computed_again_is_counted_with_its_reason(body, reason, work):
    (again,) = assert_slides(graph_of(body), 2, 2).memory.sliding.recomputed
    assert (again.reason, again.multiply_accumulates) == (reason, work)


def test_a_spectrogram_transforms_only_its_new_frames():
    body = "f = Frames(x, axis=1, length=8, step=4) y = Fourier(f, axis=2, length=8)"
    plan = assert_slides(graph_of(body, "x: float32[1,40,1]"), 1, 4)
    (transform,) = [node for node in plan.memory.graph.nodes if node.op.kind == "Fourier"]
    assert transform.results[0].type.shape == (1, 1, 8, 2)


def test_the_summary_says_what_is_done_again(tmp_path):
    (path := tmp_path / "m.graph").write_text(
        planner.format_graph(graph_of(f"y = {conv(padding=1)}"))
    )
    text = command("compile", path, "--slide", "x=2:2").out
    assert "12 multiply-accumulates, 33.3% of the window's 36" in text
    assert "16.7%, in 1 operator(s): padding changes the window's ends" in text
    figures = json.loads(command("compile", path, "--slide", "2:2", "--json").out)["sliding"]
    assert figures["slides"] == [{"input": "x", "axis": 2, "hop": 2}]
    assert "Write AXIS:HOP" in command("compile", path, "--slide", "2").err


def test_two_windows_slide_together_beside_an_input_that_does_not():
    inputs = "x: float32[1,1,12], z: float32[1,1,6], gain: float32[1]"
    graph = graph_of(f"c = {conv(stride=2, padding=1)} s = Add(c, z) y = Mul(s, gain)", inputs)
    plan = planner.compile(graph, slide={"x": (2, 2), "z": (-1, 1)})
    assert check(plan).runs == 9
    assert "also reads gain" in plan.memory.sliding.recomputed[-1].reason


def test_the_check_compares_with_the_whole_window():
    plan = planner.compile(graph_of(f"c = {conv()} y = {conv('c')}"), slide=(2, 1), keep=["c", "x"])
    assert check(plan).tensors == 2
    nodes = [
        replace(node, op=replace(node.op, hop=2)) if isinstance(node.op, Advance) else node
        for node in plan.memory.graph.nodes
    ]
    graph = replace(plan.memory.graph, nodes=tuple(nodes))
    with pytest.raises(planner.VerificationError, match="a wrong c"):
        check(replace(plan, memory=replace(plan.memory, graph=graph)))


def test_a_saved_plan_slides_and_resets(tmp_path):
    graph = graph_of(f"y = {conv(padding=1)}")
    plan = planner.compile(graph, slide=(2, 3))
    plan.save(tmp_path / "a.plan")
    loaded = planner.load(tmp_path / "a.plan")
    assert loaded.memory.sliding == plan.memory.sliding
    runtime, (hops, expected) = planner.Runtime(loaded), hops_and_outputs(graph, 2, 3)
    for _ in range(2):
        assert_same_outputs([list(runtime.run({"x": each}).values()) for each in hops], expected)
        runtime.reset_state()


@pytest.mark.parametrize(
    ("slide", "message"),
    [
        (
            (2, 3),
            r"Conv c would move by a part of a position. Use a multiple of 4: 4, 8, 12, 16 and",
        ),
        ((2, 0), "a hop from 1 to its length"),
        ((2, 41), "which has 40 position"),
        ((3, 4), "has no axis 3"),
        ({"z": (2, 4)}, "no input named z"),
        ({"x": 4}, r"its \(axis, hop\)"),
    ],
)
def test_a_bad_slide_is_refused_with_the_remedy(slide, message):
    graph = graph_of(f"c = {conv(stride=2)} y = {conv('c', stride=2)}", "x: float32[1,1,40]")
    with pytest.raises(planner.InputError, match=message):
        planner.compile(graph, slide=slide)


def test_the_tflm_targets_refuse_to_slide():
    with pytest.raises(planner.UnsupportedError, match="Use --target c"):
        planner.compile(need_data("tflite/sww.tflite"), target="tflm", slide=(1, 1))

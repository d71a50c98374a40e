"""Exported models in the real interpreter."""

from functools import cache

import pytest

import planner
from planner.formats.tflite import offline_plan
from planner.formats.tflite.flatbuffer import encode
from planner.targets.tflm.footprint import footprint
from planner.targets.tflm.kernels import library_of
from planner.targets.tflm.target import TflmReferenceTarget
from tests.support.tflm import (
    MODELS,
    assert_identical,
    compile_bytes,
    export_bytes,
    model_bytes,
    open_file,
    random_inputs,
    reported_sizes,
    run_tflm,
    trace_tflm,
)
from tests.support.tflm_cases import CASES, case_model
from tests.support.tflm_models import CONTROL_FLOW, random_network, small_network

TARGETS = ("tflm", "tflm-reference")
STATEFUL = ("dtln", "mnist_lstm", "svdf_kw", "mww_okay_nabu")


def inputs_of(name):
    return random_inputs(name, runs=5 if name in STATEFUL else 1)


@cache
def original_trace(name):
    return trace_tflm(name, inputs_of(name))


def with_our_plan(source, folder, target, **options):
    """The file as planned, even where export would find that the plan doesn't help."""
    plan = compile_bytes(source, folder, target=target, **options)
    source = plan.bound_target.source
    return source.encoded(source.planned(plan.memory).file)


def assert_sizes_are_known(data, capfd):
    head, tail = reported_sizes(data, capfd)
    expected = footprint(open_file(data), library_of(None))
    assert (expected.head_bytes, expected.tail_bytes) == (head, tail)
    return head, tail


def assert_every_piece_is_right(tiled, original, runs):
    """Each tensor is as it would be with no plan, and each whole one as in the original."""
    traced = trace_tflm(tiled, runs)
    unplanned = encode(offline_plan.without_plan(open_file(tiled).model))
    assert_identical(traced, trace_tflm(unplanned, runs))
    found, expected = _by_name(tiled, traced[0]), _by_name(original, trace_tflm(original, runs)[0])
    whole = found.keys() & expected.keys()
    assert whole
    assert [name for name in whole if found[name] != expected[name]] == []


def _by_name(source, trace):
    tensors = open_file(source).subgraphs[0].tensors
    return {(tensors[i].name, value.shape): value.tobytes() for i, value in trace.items()}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_every_tensor_is_identical(name, target, tmp_path):
    planned = with_our_plan(name, tmp_path, target)
    assert_identical(trace_tflm(planned, inputs_of(name)), original_trace(name))


@pytest.mark.parametrize("name", ["kws", "sww", "resnet_f32", "magic_wand_f32"])
def test_leads_that_are_too_short_are_caught(name, tmp_path, monkeypatch):
    safe_lead = TflmReferenceTarget.lead

    def short_lead(target, node):
        lead = safe_lead(target, node)
        return lead and max(lead - 32, 0)

    monkeypatch.setattr(TflmReferenceTarget, "lead", short_lead)
    planned = with_our_plan(name, tmp_path, "tflm-reference")
    with pytest.raises(AssertionError, match="tensor"):
        assert_identical(trace_tflm(planned, inputs_of(name)), original_trace(name))


@pytest.mark.parametrize("name", MODELS)
def test_an_export_needs_what_we_say_and_no_more_than_before(name, tmp_path, capfd):
    head, tail = assert_sizes_are_known(model_bytes(name), capfd)
    for target in TARGETS:
        data, done = export_bytes(name, tmp_path, target)
        assert sum(assert_sizes_are_known(data, capfd)) <= head + tail
        assert done.figures["planned"] == (done.figures["head_bytes"] < head)
        assert done.figures["planned"] or data == model_bytes(name)


@pytest.mark.parametrize("case", CASES)
def test_each_operator_survives_its_contract(case, tmp_path, capfd):
    data = case_model(case)
    planned, runs = with_our_plan(data, tmp_path, "tflm-reference"), random_inputs(data)
    assert_identical(run_tflm(planned, runs), run_tflm(data, runs))
    assert_sizes_are_known(planned, capfd)


@pytest.mark.parametrize("without", [(), ("views",)])
@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_subgraphs_and_variables(name, without, tmp_path, capfd):
    data = CONTROL_FLOW[name]()
    planned, runs = with_our_plan(data, tmp_path, "tflm", without=without), random_inputs(data, 6)
    assert_identical(trace_tflm(planned, runs), trace_tflm(data, runs))
    assert_sizes_are_known(data, capfd)
    assert_sizes_are_known(planned, capfd)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(18))
def test_random_networks_overlapped_and_tiled(seed, tmp_path, capfd):
    data = random_network(seed)
    runs = random_inputs(data)
    overlapped = with_our_plan(data, tmp_path, "tflm-reference")
    assert_identical(trace_tflm(overlapped, runs), trace_tflm(data, runs))
    tiled = with_our_plan(data, tmp_path, TARGETS[seed // 3 % 2], budget="min")
    assert_identical(run_tflm(tiled, runs), run_tflm(data, runs))
    assert_every_piece_is_right(tiled, data, runs)
    assert_sizes_are_known(tiled, capfd)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["vww", "resnet_f32", "mcunet_vww", "magic_wand_f32"])
def test_tiled_public_models_give_the_same_outputs(name, target, tmp_path, capfd):
    data, _ = export_bytes(name, tmp_path, target, budget="min")
    runs = random_inputs(name)
    assert_identical(run_tflm(data, runs), run_tflm(name, runs))
    assert_every_piece_is_right(data, name, runs)
    assert sum(assert_sizes_are_known(data, capfd)) < 0.7 * sum(reported_sizes(name, capfd))


def test_a_budget_holds_for_the_head_and_the_tail(tmp_path, capfd):
    data, _ = export_bytes(small_network(), tmp_path, budget=24_000)
    assert sum(reported_sizes(data, capfd)) <= 24_000 < sum(reported_sizes(small_network(), capfd))


def test_a_kept_tensor_becomes_an_output(tmp_path):
    data = small_network()
    runs = random_inputs(data)
    planned, _ = export_bytes(data, tmp_path, "tflm-reference", keep=["t3"])
    assert run_tflm(planned, runs)[0][1].tobytes() == trace_tflm(data, runs)[0][3].tobytes()


@pytest.mark.parametrize(
    ("name", "starts_larger"), [("ad", True), ("mnist_lstm", None), ("kws", False)]
)
def test_the_smallest_arena_works(name, starts_larger, tmp_path):
    plan = compile_bytes(name, tmp_path, target="tflm-reference")
    done = planner.export(plan, tmp_path / "planned.tflite")
    after, runs = done.figures["after"], inputs_of(name)
    found = run_tflm(done.files[0], runs, after["smallest_arena_bytes"])
    assert_identical(found, run_tflm(name, runs))
    assert after["smallest_arena_bytes"] <= done.figures["before"]["smallest_arena_bytes"]
    if starts_larger is not None:
        assert (
            after["smallest_arena_bytes"] > after["head_bytes"] + after["tail_bytes"]
        ) == starts_larger
        # A lack of memory makes the recurrent kernels crash, so only these can be tried here.
        with pytest.raises(RuntimeError, match="allocate"):
            run_tflm(done.files[0], runs, after["smallest_arena_bytes"] - 16)

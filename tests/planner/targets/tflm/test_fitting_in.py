"""A file that export calls small enough is, while it starts too, and with custom operators."""

import re
from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import flexbuffers

import planner
from planner.formats.tflite.builtins import DETECTION
from planner.targets.tflm import export
from planner.targets.tflm.kernels import reference
from tests.support.tflm import (
    assert_identical,
    case_path,
    compile_bytes,
    export_bytes,
    promised_bytes,
    random_inputs,
    reported_sizes,
    run_tflm,
)
from tests.support.tflm_builder import TfliteBuilder, options


def custom_options(**values):
    return {"custom_options": np.frombuffer(flexbuffers.Dumps(values), np.uint8)}


def spectrum():
    """Its peak is at a transform, which asks for scratch."""
    model, shape = TfliteBuilder(), (1, 512)
    x = model.op("NEG", [model.input(shape)], [model.tensor(shape)])
    given = custom_options(T=0, fft_length=512)
    return model.build([model.op("SignalRfft", [x], [model.tensor((1, 514))], **given)])


def detector(has_shapes=True):
    model, boxes = TfliteBuilder(), (1, 40, 4)
    moved = model.op("NEG", [model.input(boxes)], [model.tensor(boxes)])
    operands = [moved, model.input((1, 40, 9)), model.constant(np.ones((40, 4), "float32"))]
    shapes = [(1, 5, 4), (1, 5), (1, 5), (1,)] if has_shapes else [()] * 4
    results = [model.tensor(shape) for shape in shapes]
    given = custom_options(
        max_detections=5,
        max_classes_per_detection=1,
        num_classes=8,
        nms_score_threshold=0.1,
        nms_iou_threshold=0.5,
        **{f"{axis}_scale": 5.0 for axis in "xywh"},
    )
    model.op(DETECTION, operands, results, **given)
    return model.build(results)


@pytest.mark.parametrize("name", ["rnnoise", "svdf_kw", "mnist_lstm", "ad", "magic_wand_f32"])
def test_the_budget_that_an_error_offers_is_enough_to_start_in(name, tmp_path):
    with pytest.raises(planner.BudgetError) as error:
        compile_bytes(name, tmp_path, target="tflm", budget=1)
    assert "--io caller" not in str(error.value)
    budget = int(re.search(r"--budget (\d+)", str(error.value))[1])
    plan = compile_bytes(name, tmp_path, target="tflm", budget=budget)
    after = planner.export(plan, tmp_path / "planned.tflite").figures["after"]
    assert after["smallest_arena_bytes"] <= budget <= after["smallest_arena_bytes"] + 16


def test_a_budget_that_holds_only_the_head_and_the_tail_is_refused(tmp_path, capfd):
    budget = sum(reported_sizes("rnnoise", capfd)) + 2000
    with pytest.raises(planner.BudgetError):
        export_bytes("rnnoise", tmp_path, budget=budget)
    assert not (tmp_path / "planned.tflite").exists()


@pytest.mark.parametrize("build", [spectrum, detector])
def test_the_scratch_of_tflms_own_custom_operators_is_counted(build, tmp_path, capfd):
    data, done = export_bytes(build(), tmp_path)
    assert done.figures["before"]["head_bytes"] == reported_sizes(build(), capfd)[0]
    assert done.figures["after"]["head_bytes"] == reported_sizes(data, capfd)[0]
    runs = random_inputs(data)
    assert_identical(run_tflm(data, runs), run_tflm(build(), runs))


def test_measuring_overrules_an_estimate_that_missed_some_scratch(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(reference, "_detection_scratch", lambda *_: [])
    budget = promised_bytes(compile_bytes(detector(), tmp_path, target="tflm"))
    assert budget < sum(reported_sizes(detector(), capfd))
    plan = compile_bytes(detector(), tmp_path, target="tflm", budget=budget)
    with pytest.raises(planner.BudgetError):
        planner.export(plan, tmp_path / "planned.tflite")
    assert not (tmp_path / "planned.tflite").exists()


def test_a_plan_that_is_measured_to_need_more_is_left_out(tmp_path, monkeypatch):
    real = export._check

    def larger(*arguments):
        found = real(*arguments)
        return replace(
            found, after=replace(found.after, needed_bytes=found.before.needed_bytes + 16)
        )

    plan = compile_bytes("micro_speech", tmp_path, target="tflm-reference")
    monkeypatch.setattr(export, "_check", larger)
    done = planner.export(plan, tmp_path / "planned.tflite")
    assert done.files[0].read_bytes() == (tmp_path / "model.tflite").read_bytes()
    assert done.figures["after"] == done.figures["before"]


@pytest.mark.parametrize("budget", [10_368, 15_248, 16_152, 17_000, "min"])
def test_compile_and_export_agree_where_scratch_meets_a_partly_read_tensor(budget, tmp_path, capfd):
    model = case_path("conv_mean")
    least = promised_bytes(planner.compile(model, target="tflm-reference", budget="min"))
    assert least <= 15_248
    if budget != "min" and budget < least:
        with pytest.raises(planner.BudgetError, match=f"--budget {least}, which is met"):
            planner.compile(model, target="tflm-reference", budget=budget)
        return
    plan = planner.compile(model, target="tflm-reference", budget=budget)
    done = planner.export(plan, tmp_path / "planned.tflite", measure=False)
    assert plan.arena_bytes == done.figures["head_bytes"] == reported_sizes(done.files[0], capfd)[0]
    runs, arena = random_inputs(model), least if budget == "min" else budget
    assert_identical(run_tflm(done.files[0], runs, arena), run_tflm(model, runs))


def test_an_unused_tensor_counts_in_the_budget_that_is_called_met(tmp_path):
    model = case_path("pad_depthwise")
    with pytest.raises(planner.BudgetError) as error:
        planner.compile(model, target="tflm", budget=100)
    budget = int(re.search(r"--budget (\d+), which is met", str(error.value))[1])
    data, _ = export_bytes(model, tmp_path, budget=budget)
    runs = random_inputs(model)
    assert_identical(run_tflm(data, runs, budget), run_tflm(model, runs))


def test_what_kernels_borrow_while_they_prepare_is_counted(tmp_path):
    with pytest.raises(planner.BudgetError):
        export_bytes(case_path("small_start_up"), tmp_path, "tflm-reference", budget=2664)
    plan = planner.compile(case_path("small_start_up"), target="tflm-reference")
    after = planner.export(plan, tmp_path / "planned.tflite").figures["after"]
    assert after["smallest_arena_bytes"] == 2712 <= promised_bytes(plan) <= 2712 + 16


@pytest.mark.parametrize("budget", [None, "80KiB"])
def test_ends_inside_an_accelerators_workspace_count_once(budget, tmp_path):
    plan = planner.compile(case_path("vww_vela"), target="tflm", budget=budget)
    after = planner.export(plan, tmp_path / "planned.tflite", measure=False).figures["after"]
    assert plan.arena_bytes == plan.memory.arena_bytes == after["head_bytes"] == 74_480
    assert promised_bytes(plan) == after["head_bytes"] + after["tail_bytes"] == 75_752


def test_a_detector_that_writes_past_its_results_is_left_alone(tmp_path):
    data, done = export_bytes(detector(has_shapes=False), tmp_path)
    assert data == detector(has_shapes=False)
    assert "have no shapes" in done.notes[0]


def test_an_accelerators_workspace_is_not_taken_for_corruption(tmp_path):
    model = TfliteBuilder()
    x, workspace = model.input((64,)), model.tensor((1000,), "uint8")
    for _ in range(2):
        x = model.op("ethos-u", [workspace, x], [model.tensor((64,))])
    data = model.build([x])
    assert compile_bytes(data, tmp_path, target="tflm").arena_bytes >= 1000 + 2 * 256
    assert export_bytes(data, tmp_path)[1].figures["head_bytes"] == 1008 + 2 * 256


def test_a_model_that_takes_indices_is_measured_with_valid_ones(tmp_path):
    model = TfliteBuilder()
    operands = [model.constant(np.ones((9, 16), "float32")), model.input((64,), "int32")]
    rows = model.op("GATHER", operands, [model.tensor((64, 16))], options("GatherOptions"))
    plan = compile_bytes(model.build([rows]), tmp_path, target="tflm")
    after = planner.export(plan, tmp_path / "planned.tflite").figures["after"]
    assert after["smallest_arena_bytes"] < after["head_bytes"] + after["tail_bytes"] + 1000

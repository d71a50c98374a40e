"""With a CPU, the sizes and the costs are that device's."""

import csv
import importlib.util
import json
import random
from functools import cache
from pathlib import Path

import pytest

import planner
from planner.cli import main
from planner.targets.shared.cpus import CPUS
from planner.targets.tflm.figures import file_instructions
from planner.targets.tflm.footprint import footprint, operators_of
from planner.targets.tflm.kernels import library_of
from tests.support.needs import missing, need_data
from tests.support.tflm import (
    assert_identical,
    case_path,
    compile_bytes,
    export_bytes,
    model_path,
    open_file,
    promised_bytes,
    random_inputs,
    run_tflm,
)
from tests.support.tflm_builder import SAME, VALID
from tests.support.tflm_cases import Layers
from tests.support.tflm_models import small_network


def measured_rows():
    with need_data("tflm_cmsis_nn.csv").open() as file:
        return list(csv.DictReader(file))


def scratch_of(model, result, cpu):
    (operator,) = operators_of(open_file(model.build([result])), 0)
    return library_of(CPUS[cpu]).scratch(operator)


def test_sizes_and_instructions_agree_with_those_measured():
    rows, opened = measured_rows(), cache(open_file)
    assert len(rows) >= 30
    for row in rows:
        file, library = opened(row["model"]), library_of(CPUS[row["cpu"]])
        found, measured = footprint(file, library), int(row["smallest_arena_bytes"])
        assert found.head_bytes == int(row["head_bytes"]), row
        assert measured <= found.needed_bytes <= 1.02 * measured + 64, row
        # These two are made of tiny operators, of kinds that are never tiled.
        error = 0.3 if row["model"] in ("rnnoise", "mww_okay_nabu") else 0.15
        assert file_instructions(file, library) == pytest.approx(int(row["instructions"]), error), (
            row
        )


@cache
def arms_functions():
    """Arm's own, from ExecuTorch's wheel. Importing that package would import torch."""
    package = importlib.util.find_spec("executorch")
    folders = package.submodule_search_locations if package else []
    pattern = "backends/cortex_m/library/_cmsis_nn/cmsis_nn.*"
    for path in (path for folder in folders for path in Path(folder).glob(pattern)):
        spec = importlib.util.spec_from_file_location("cmsis_nn", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    return missing("the Python package executorch is not installed")


@pytest.mark.parametrize(
    ("cpu", "core"), [("cortex-m3", "M3"), ("cortex-m4", "M4"), ("cortex-m55", "M55")]
)
def test_scratch_is_what_arms_functions_ask_for(cpu, core):
    arm, rng = arms_functions(), random.Random(0)
    backend = arm.resolve_backend(getattr(arm.CortexM, core))
    for _ in range(300):
        model = Layers(rng.choice(["int8", "int8", "int16"]))
        kind = {"int8": arm.DataType.A8W8, "int16": arm.DataType.A16W8}[model.dtype]
        shape = (rng.choice([1, 1, 2]), rng.choice([1, 1, 11]), rng.choice([2, 11, 14]))
        depth, size = rng.choice([1, 3, 4, 8, 20]), rng.choice([1, 2, 3, 3, 5])
        x, stride, dilation = model.x((*shape, depth)), rng.choice([1, 2, 3]), rng.choice([1, 1, 2])
        window = size, stride, dilation, rng.choice([SAME, VALID]) if min(shape[1:]) > 9 else SAME
        choice = rng.choice(["conv", "conv", "depthwise", "depthwise", "pool"])
        if choice == "pool":
            y = model.pool(x, "AVERAGE")
        else:
            # TFLM runs an int16 depthwise convolution without scratch, and doesn't ask.
            is_depthwise = choice == "depthwise" and model.dtype == "int8"
            filters, rows = depth * rng.choice([1, 1, 2]), 1 if shape[1] == 1 else size
            y = model.conv(x, filters, *window, depthwise=is_depthwise, rows=rows)
        (operator,) = operators_of(open_file(model.build([y])), 0)
        found, shapes = (
            operator.window,
            [each.shape for each in (*operator.operands[:2], operator.result)],
        )
        arguments = backend, kind, *shapes, found.before, found.strides, found.dilations
        if choice == "pool":
            expected = arm.avgpool_buffer_size(backend, kind, shapes[1][2], depth)
        elif is_depthwise:
            expected = arm.depthwise_conv_wrapper_buffer_size(*arguments, filters // depth)
        else:
            expected = arm.convolve_wrapper_buffer_size(*arguments)
        assert sum(library_of(CPUS[cpu]).scratch(operator)) == expected, operator


@pytest.mark.parametrize(
    ("shape", "layer", "nbytes"),
    [
        # The weights with their channels rounded up to 8, room to transpose, and a margin.
        ((1, 48, 48, 8), {"filters": 16, "size": 1}, 8 * 16 + 16 * 8 + 64),
        # Short rows are gathered: sums, weights of 27 rounded up to 32, and one window.
        ((1, 96, 96, 3), {"filters": 8, "stride": 2}, 4 * 8 + 9 * 32 + 32 + 64),
        # Two padded copies of the input, and two of the weights.
        ((1, 32, 32, 16), {"filters": 16}, 2 * 34 * 34 * 16 + 2 * 9 * 16 * 16 + 4 * 16 + 64),
        ((1, 24, 24, 32), {"filters": 32, "depthwise": True}, 9 * 32 + 26 * 26 * 32 + 16),
        # Past 40 KiB, only three rows are padded at a time.
        ((1, 48, 48, 32), {"filters": 32, "depthwise": True}, 9 * 32 + 3 * 50 * 32 + 16),
        ((1, 48, 48, 8), {"filters": 8, "depthwise": True}, 2 * (9 * 8 + 48 * 48 * 8) + 32),
    ],
)
def test_esp_nn_copies_inputs_and_weights_into_scratch(shape, layer, nbytes):
    model = Layers()
    assert scratch_of(model, model.conv(model.x(shape), **layer), "esp32s3") == [nbytes]


def test_kws_is_given_the_arena_that_it_needs_on_helium(tmp_path, capsys):
    with pytest.raises(SystemExit):
        flags = f"--target tflm --cpu cortex-m55 --json -o {tmp_path / 'm.tflite'}"
        main(["export", str(model_path("kws")), *flags.split()])
    figures = json.loads(capsys.readouterr().out)
    assert (
        27_364
        <= figures["after"]["smallest_arena_bytes"]
        == figures["smallest_arena_bytes"]
        < 27_400
    )
    assert figures["arena_bytes"] == figures["after"]["head_bytes"] == 20_464


@pytest.mark.parametrize(("cpu", "head"), [("cortex-m4", 5968), ("cortex-m55", 6928)])
def test_a_depthwise_convolution_of_one_channel_is_planned_as_one(cpu, head, tmp_path):
    planner.compile(model_path("micro_speech"), target="tflm", cpu=cpu).save(tmp_path / "m.plan")
    plan = planner.load(tmp_path / "m.plan")
    assert (plan.memory.arena_bytes, plan.arena_bytes, plan.optimal) == (head, head, True)


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55", "esp32s3"])
@pytest.mark.parametrize(("name", "budget"), [("vww_40x40", None), ("larger_when_tiled", "min")])
def test_the_result_is_never_larger_on_the_device(name, budget, cpu, tmp_path):
    data, done = export_bytes(case_path(name), tmp_path, cpu=cpu, budget=budget)
    old, new = (
        footprint(open_file(each), library_of(CPUS[cpu])) for each in (case_path(name), data)
    )
    assert done.figures["after"]["smallest_arena_bytes"] == new.needed_bytes <= old.needed_bytes
    assert done.figures["before"]["smallest_arena_bytes"] == old.needed_bytes
    runs = random_inputs(data)
    assert_identical(run_tflm(data, runs), run_tflm(case_path(name), runs))


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55"])
def test_tiling_leaves_room_for_scratch_and_knows_what_it_costs(cpu, tmp_path):
    path, library = case_path("slow_when_tiled"), library_of(CPUS[cpu])
    plan = planner.compile(path, target="tflm", cpu=cpu, budget="min")
    done = planner.export(plan, tmp_path / "m.tflite", measure=False)
    old, new = (file_instructions(open_file(each), library) for each in (path, done.files[0]))
    assert plan.memory.tiling.estimated_slowdown == pytest.approx(new / old, rel=0.1)
    assert promised_bytes(plan) < 0.7 * done.figures["before"]["smallest_arena_bytes"]
    assert done.figures["added_kernel_bytes"] > 4000 and done.figures["added_file_bytes"] > 0


@pytest.mark.parametrize(("cpu", "library"), [("cortex-m4", "CMSIS-NN"), ("esp32s3", "ESP-NN")])
def test_overlaps_for_the_reference_kernels_are_refused_where_others_run(cpu, library, tmp_path):
    with pytest.raises(planner.InputError, match=f"uses {library}.*Use --target tflm"):
        compile_bytes(small_network(), tmp_path, target="tflm-reference", cpu=cpu)
    assert compile_bytes(small_network(), tmp_path, target="tflm-reference", cpu="rv32imac")


def test_without_a_cpu_two_devices_stand_beside_the_computer(capsys):
    said = []
    for flags in ([], ["--json"]):
        with pytest.raises(SystemExit):
            main(["compile", str(model_path("kws")), "--target", "tflm", *flags])
        said.append(capsys.readouterr().out)
    figures = json.loads(said[1])
    assert (figures["arena_bytes"], figures["overhead_bytes"]) == (16_000, 8272)
    assert "24,272" in next(line for line in said[0].splitlines() if "64-bit computer" in line)
    for cpu, measured in (("cortex-m4", 22_836), ("cortex-m55", 27_364)):
        needed = figures["devices"][cpu]["after"]["smallest_arena_bytes"]
        assert measured <= needed <= measured + 32
        assert f"{needed:,}" in next(line for line in said[0].splitlines() if cpu in line)


def strided_row():
    model = Layers()
    return model.build([model.conv(model.x((1, 1, 21, 4)), 8, size=5, stride=2, rows=1)])


def broadcast_maximum():
    model = Layers()
    return model.build([model.op("MAXIMUM", [model.x(), model.x((1, 6, 1, 1))], [model.y()])])


@pytest.mark.parametrize(
    ("build", "name", "wrong_on"),
    [
        (strided_row, "CONV_2D", [None, "cortex-m55"]),
        (broadcast_maximum, "MAXIMUM", [None, "cortex-m4", "cortex-m55"]),
    ],
)
def test_what_cmsis_nn_gets_wrong_is_named_for_its_cpus(build, name, wrong_on, tmp_path):
    for cpu in (None, "cortex-m4", "cortex-m55", "esp32s3"):
        notes = compile_bytes(build(), tmp_path, target="tflm", cpu=cpu).notes
        assert any(f"Warning: {name}" in each for each in notes) == (cpu in wrong_on)

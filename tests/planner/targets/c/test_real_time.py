"""An export in a running system: its self-test, and runs that yield."""

import re

import numpy as np
import pytest

import planner
from planner.targets.c.kernel import Call
from planner.targets.c.program import run_stages
from tests.support.c_programs import WARNINGS, run_sanitized, shell
from tests.support.decoders import STATE, decoder
from tests.support.needs import need_data
from tests.support.runs import command
from tests.support.tflm import import_model, run_tflm
from tests.support.tflm_models import small_network, wide_network


def sources(plan, folder, **options):
    paths = planner.export(plan, folder, **options).files
    return {path.name: path.read_text() for path in paths}


def self_test(files, defines=""):
    return run_sanitized(files, "c_self_test.c", "portable", b"", defines).returncode


def counter(**options):
    builder = planner.Builder()
    total = builder.state("total", np.float32([1, 2]))
    added = builder.add(total, builder.input("x", (2,)))
    builder.update(total, added)
    return planner.compile(builder.build({"y": added}), target="c", **options)


def long_stream():
    """Its output is handed over in pieces, and only every third element is compared."""
    builder = planner.Builder()
    y = builder.mul(builder.input("x", (1000, 10)), 2.0)
    plan = planner.compile(builder.build({"y": y}), target="c", io="stream", budget=4000)
    assert plan.memory.tiling
    return plan


@pytest.mark.slow
@pytest.mark.parametrize(
    "plan",
    [
        lambda: planner.compile(import_model(small_network()).graph, target="c"),
        lambda: counter(io="caller"),
        lambda: counter(io="stream"),
        long_stream,
        lambda: counter(memories={"fast": 8, "slow": 64}),
        lambda: planner.compile(decoder(layers=1), target="c", state=STATE),
    ],
)
def test_the_self_test_passes_and_can_fail(plan, tmp_path):
    files = sources(plan(), tmp_path, self_test=True)
    assert self_test(files) == 0
    last = list(re.finditer(r"output_0_of_\d\[\d+\] = \{\s+([^,]+)", files["model_self_test.c"]))[
        -1
    ]
    wrong = "9e9f" if last[1].endswith("f") else str(int(last[1]) ^ 1)
    text = f"{last.string[: last.start(1)]}{wrong}{last.string[last.end(1) :]}"
    assert self_test({**files, "model_self_test.c": text}) == 6


def test_nothing_is_written_unless_it_is_asked_for(tmp_path):
    planner.export(counter(), tmp_path, self_test=True, yield_every=10)
    files = sources(counter(), tmp_path)
    assert not re.search("self_test|progress", "".join([*files, *files.values()]))
    assert not (tmp_path / "model_self_test.c").exists()


def test_a_tflm_export_gets_arrays_of_what_tflm_gives(tmp_path):
    (source := tmp_path / "net.tflite").write_bytes(small_network())
    done = command("export", source, "--target", "tflm", "--self-test", "-o", tmp_path / "a.tflite")
    assert done.status == 0 and "a_self_test.h" in done.out
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "a_self_test.h"
        int main(void) {
            FILE *file = fopen("arrays", "wb");
            fwrite(model_test_input_0[MODEL_TEST_RUNS - 1], sizeof model_test_input_0[0], 1, file);
            fwrite(model_test_output_0[0], sizeof model_test_output_0[0], 1, file);
            return fclose(file) + (MODEL_TEST_OUTPUT_0_TOLERANCE != 0);
        }
    """)
    shell(f"cc -std=c99 {WARNINGS} main.c && ./a.out", tmp_path)
    kind, arrays = (
        import_model(small_network()).graph.inputs[0].type,
        np.fromfile(tmp_path / "arrays", np.int8),
    )
    given = arrays[: kind.nbytes].reshape(kind.shape)
    ((right,),) = run_tflm((tmp_path / "a.tflite").read_bytes(), [[given]])
    assert arrays[kind.nbytes :].tolist() == right.ravel().tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "budget"), [(0, None), (2, "min"), (3, None)])
def test_a_run_that_yields_gives_the_same_results(seed, budget, tmp_path):
    plan = planner.compile(import_model(wide_network(seed)).graph, target="c", budget=budget)
    assert (
        self_test(sources(plan, tmp_path, self_test=True, yield_every=500), "#define YIELDS\n") == 0
    )


@pytest.mark.parametrize("cpu", [None, "cortex-m4"])
def test_overlapped_convolutions_are_divided_too(cpu):
    plan = planner.compile(need_data("tflite/vww.tflite"), target="c", cpu=cpu)
    stages = run_stages(plan.memory, plan.bound_target.cpu, 50_000)
    for node, stage in zip(plan.memory.graph.nodes, stages, strict=True):
        work = node.multiply_accumulates
        assert sum(isinstance(each, Call) for each in stage.calls) >= work // 50_000, node.label

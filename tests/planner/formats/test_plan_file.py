import contextlib
import json
import random
import struct
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest

import planner
from planner.runtime.check.feeds import seeded_feeds
from tests.support.mutations import ROUNDS, mutated_text
from tests.support.needs import ROOT, need_data, need_program
from tests.support.random_graphs import random_model

FIXTURES = ROOT / "tests/fixtures"
PREAMBLE = struct.Struct("<8sIIQQ")
FEEDS = {
    "x": np.array([[1, 2], [3, 4]], np.float32),
    "image": np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4),
    "q": np.array([3, -5], np.int8),
}


def saved(tmp_path, source=FIXTURES / "format1.graph", name="a.plan", **options):
    planner.compile(source, **options).save(tmp_path / name)
    return tmp_path / name


def edited(content, change):
    """The file with another header, and a preamble to suit it."""
    magic, version, _, size, _ = PREAMBLE.unpack_from(content)
    data = content[-(-(PREAMBLE.size + size) // 64) * 64 :]
    header = change(content[PREAMBLE.size :][:size].decode()).encode()
    rest = header + bytes(-(PREAMBLE.size + len(header)) % 64) + data
    sizes = (len(header), PREAMBLE.size + len(rest))
    return PREAMBLE.pack(magic, version, zlib.crc32(header), *sizes) + rest


@pytest.mark.parametrize("name", ["format1.plan", "format1.graph"])
def test_a_file_of_each_released_format_opens_whole(name):
    path = FIXTURES / name
    plan = planner.load(path) if name.endswith(".plan") else planner.compile(path)
    assert planner.format_graph(plan.model.graph) == (FIXTURES / "format1.graph").read_text()
    runtime = planner.Runtime(plan)
    outputs = runtime.run(FEEDS)
    np.testing.assert_allclose(outputs["y"], [2.7, 2, -2, 3.2], rtol=1e-6)
    np.testing.assert_allclose(outputs["flat"], [0.7, 1, 1.5, 2.2], rtol=1e-6)
    np.testing.assert_allclose(outputs["blurred"].ravel(), [2.5, 6, 12.75, 22.5], rtol=1e-6)
    np.testing.assert_allclose(runtime.run(FEEDS)["y"], [5.9, 2, -2, 5.4], rtol=1e-6)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format*_*.plan")), ids=lambda p: p.name)
def test_released_plans_with_tiling_overlap_and_control_flow_still_run(path):
    plan = planner.load(path)
    if plan.target == "c":
        need_program("cc")
    assert planner.check(plan, seeded_feeds(plan)).tensors > 0


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format*.plan")), ids=lambda p: p.name)
def test_a_released_plan_whose_steps_cannot_be_kept_is_planned_again(path, tmp_path):
    def spoil(header):
        content = json.loads(header)
        recorded.append(content["memory"]["arena_bytes"])
        return json.dumps(
            content | {"revision": 0, "graph": "graph main() { y = Gone() return y }"}
        )

    recorded = []
    (tmp_path / "a.plan").write_bytes(edited(path.read_bytes(), spoil))
    plan = planner.load(tmp_path / "a.plan")
    assert plan.arena_bytes <= recorded[0]
    assert "planned again" in plan.notes[0]
    assert plan.outputs == planner.load(path).outputs


def as_released(path, **changes):
    """The plan as a release of another revision would have saved it."""

    def change(header):
        return json.dumps(json.loads(header) | {"revision": 0, "notes": []} | changes)

    path.write_bytes(edited(path.read_bytes(), change))
    return planner.load(path)


def test_a_released_plan_gets_the_warnings_of_this_release(tmp_path):
    plan = as_released(saved(tmp_path, need_data("cases/relu6_rescaled.tflite")))
    assert "RELU6" in plan.notes[0]


def test_a_released_plan_that_counted_too_little_says_so(tmp_path):
    path = saved(tmp_path, need_data("cases/two_signatures.tflite"), target="tflm")
    plan = as_released(path, arena_bytes=256)
    assert plan.arena_bytes == 49_152 and "recorded 256 bytes" in plan.notes[0]


def test_a_released_plan_with_a_decoding_step_of_its_own_is_planned_again(tmp_path):
    plan = planner.compile(need_data("cases/compressed_branches.tflite"), target="tflm")
    first, *rest = plan.memory.graph.nodes
    graph = replace(plan.memory.graph, nodes=(replace(first, origin=0), *rest))
    replace(plan, memory=replace(plan.memory, graph=graph)).save(tmp_path / "a.plan")
    loaded = as_released(tmp_path / "a.plan")
    assert loaded.arena_bytes == plan.arena_bytes and "planned again" in loaded.notes[0]


def test_a_released_plan_that_wrote_numbers_for_bools_opens(tmp_path):
    def as_numbers(header):
        assert "=true" in header or "=false" in header
        return header.replace("=true", "=1").replace("=false", "=0")

    (tmp_path / "a.plan").write_bytes(edited((FIXTURES / "format1.plan").read_bytes(), as_numbers))
    text = planner.format_graph(planner.load(tmp_path / "a.plan").model.graph)
    assert text == (FIXTURES / "format1.graph").read_text()


def test_a_loaded_plan_saves_the_same_bytes_and_computes_the_same(tmp_path):
    for seed in range(15):
        model, feeds = random_model(seed)
        plan = planner.compile(model, io=["arena", "caller"][seed % 2])
        plan.save(tmp_path / "a.plan")
        loaded = planner.load(tmp_path / "a.plan")
        loaded.save(tmp_path / "b.plan")
        assert (tmp_path / "a.plan").read_bytes() == (tmp_path / "b.plan").read_bytes()
        expected = planner.Runtime(plan).run(feeds)
        for name, value in planner.Runtime(loaded).run(feeds).items():
            np.testing.assert_array_equal(value, expected[name])


def test_the_same_input_gives_the_same_bytes_in_another_process(tmp_path):
    (tmp_path / "m.onnx").write_bytes(random_model(3)[0].SerializeToString())
    for seed in "12":
        code = f"import planner; planner.compile('m.onnx').save('{seed}.plan')"
        environment = {"PYTHONHASHSEED": seed, "PYTHONPATH": str(ROOT)}
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "1.plan").read_bytes() == (tmp_path / "2.plan").read_bytes()


def test_each_weight_is_stored_once_and_mapped_read_only(tmp_path):
    weights = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    b = planner.Builder()
    hidden = b.matmul(b.matmul(b.input("x", (1, 256)), weights), weights.T)
    path = saved(tmp_path, b.build(b.matmul(hidden, weights[:, 10:20])))
    assert path.stat().st_size < weights.nbytes + 8192
    plan = planner.load(path)
    assert plan.weight_bytes == weights.nbytes
    for tensor in plan.memory.graph.tensors.values():
        if tensor.is_constant:
            assert not tensor.value.flags.writeable and not tensor.value.flags.owndata


def test_a_saved_plan_is_planned_again_with_its_own_options(tmp_path):
    path = saved(tmp_path, keep=["real"], without=["views"])
    again = planner.compile(path, dims={"sequence length": 2})
    assert (again.options.keep, again.options.without) == (("real",), ("views",))
    assert again.inputs["x"].shape == (2, 2)
    with pytest.raises(planner.InputError, match="start from the original model"):
        planner.compile(path, dims={"sequence length": (1, 9)})


def test_running_a_saved_plan_imports_no_importer(tmp_path):
    code = f"""import sys, planner
from planner.runtime.check.feeds import seeded_feeds
plan = planner.load({str(saved(tmp_path, random_model(1)[0]))!r})
planner.Runtime(plan).run(seeded_feeds(plan))
assert not {{"onnx", "networkx", "flatbuffers"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "bytes of"),
        (lambda content: content[:20], "truncated"),
        (lambda content: b"PK" + content, "not a plan file"),
        (lambda content: content[:8] + b"\x03" + content[9:], "Upgrade"),
        (lambda content: content[:99] + b"?" + content[100:], "damaged"),
        (lambda content: edited(content, lambda _: "[]"), "not a plan's"),
        (
            lambda content: edited(content, lambda h: h.replace('"arrays":[[0', '"arrays":[[999')),
            "outside",
        ),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    path = saved(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(planner.InputError, match=message):
        planner.load(path)


def test_an_unsafe_plan_is_refused_on_load(tmp_path):
    def stack_everything(header):
        content = json.loads(header)
        for buffer in content["memory"]["buffers"]:
            buffer["offset"] = 0
        return json.dumps(content)

    path = saved(tmp_path)
    path.write_bytes(edited(path.read_bytes(), stack_everything))
    with pytest.raises(planner.VerificationError, match="overwrote"):
        planner.load(path)


def test_a_fuzzed_plan_is_refused_or_runs(tmp_path):
    sources = [FIXTURES / "format1.graph", *(random_model(seed)[0] for seed in range(5))]
    options = [{"io": io} for io in ("arena", "caller")]
    files = [saved(tmp_path, source, **each).read_bytes() for source in sources for each in options]
    rng, ran = random.Random(0), 0
    for index in range(500 * ROUNDS):
        path = tmp_path / f"{index}.plan"
        path.write_bytes(edited(rng.choice(files), lambda header: mutated_text(header, rng)))
        with contextlib.suppress(planner.PlannerError):
            plan = planner.load(path)
            if plan.arena_bytes + plan.state_bytes + plan.unshared_bytes < 1 << 24:
                planner.Runtime(plan).run(seeded_feeds(plan))
                ran += 1
        path.unlink()
    assert ran > 10


def test_views_of_one_array_stay_aligned_and_can_be_saved_over_their_own_file(tmp_path):
    raw, b = np.arange(16, dtype=np.float32), planner.Builder()
    odd = b.add(b.input("u", (8,), "uint8"), raw.view(np.uint8)[1:9])
    plan = planner.compile(b.build([odd, b.add(b.input("x", (4,)), raw[1:5])]))
    plan.save(tmp_path / "m.plan")
    saved, loaded = (tmp_path / "m.plan").read_bytes(), planner.load(tmp_path / "m.plan")
    loaded.save(tmp_path / "m.plan")
    assert (tmp_path / "m.plan").read_bytes() == saved
    values = [t.value for t in loaded.memory.graph.tensors.values() if t.is_constant]
    assert all(value.flags.aligned for value in values) and values[1].tolist() == [1, 2, 3, 4]

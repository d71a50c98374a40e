import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import planner
from passes.verify import verify
from planner.runtime.check.board import run_on_board
from planner.targets import target_of
from tests.support.boards import need_emulator
from tests.support.c_programs import Exported, shell
from tests.support.needs import ROOT, need_data, need_program
from tests.support.random_graphs import random_model
from tests.support.runs import command
from tests.support.runtime_cases import compiled

KIB = "x: float32[256]"
WHOLE = {"without": ["tiling", "fusion"]}
TWO_AT_ONCE = "a = Exp(x)\ny = Add(a, x)\nreturn y"


def homes(plan, *names):
    memory = plan.memory
    return [plan.memories[memory.buffer_of(memory.graph.tensors[n]).memory].name for n in names]


def network():
    b, random = planner.Builder(), np.random.default_rng(0)
    x = b.input("x", (1, 4, 24, 24))
    for wide, narrow in ((16, 4), (16, 4)):
        y = b.relu(b.conv(x, random.normal(size=(wide, 4, 3, 3)) / 6, padding=1))
        x = b.add(b.conv(y, random.normal(size=(narrow, wide, 3, 3)) / 12, padding=1), x)
    return b.build({"y": x})


def test_what_fits_in_neither_alone_fits_in_both():
    plan = compiled(KIB, TWO_AT_ONCE, memories={"a": 1024, "b": "1KiB"}, **WHOLE)
    assert [(each.name, each.nbytes) for each in plan.memories] == [("a", 1024), ("b", 1024)]
    # x is read twice. a is written and read, and y written in its place.
    assert [each.traffic_bytes for each in plan.memories] == [3072, 2048]
    planner.check(plan)


def test_with_enough_fast_memory_nothing_is_tiled_and_the_slow_one_is_idle():
    plan = planner.compile(network(), target="c", memories={"fast": "1MiB", "slow": "1MiB"})
    assert (plan.memories[1].nbytes, plan.memories[1].traffic_bytes) == (0, 0)
    assert plan.memory.tiling is None
    assert plan.arena_bytes == planner.compile(network(), target="c").arena_bytes


@pytest.mark.slow
def test_more_fast_memory_never_raises_the_traffic():
    sizes = [0, 2 << 10, 6 << 10, 12 << 10, 12800, 13300, 14100, 15000, 24 << 10, 64 << 10]
    plans = [planner.compile(network(), target="c", memories={"f": n, "s": "1MiB"}) for n in sizes]
    traffic = [plan.memories[1].traffic_bytes for plan in plans]
    assert traffic == sorted(traffic, reverse=True)
    assert traffic[3] < traffic[0] / 3 and traffic[-1] == 0


def test_inputs_and_outputs_go_where_they_are_put_though_they_could_share():
    body, memories = "y = Neg(x)\nreturn y", {"fast": 4096, "slow": 4096}
    for place in ({"x": "slow", "y": "fast"}, {"x": "fast", "y": "slow"}):
        plan = compiled(KIB, body, memories=memories, place=place)
        assert homes(plan, "x", "y") == list(place.values())
        assert plan.memories[1].traffic_bytes == 1024
        planner.check(plan)


def test_a_tensor_that_waits_is_copied_out_of_the_way():
    body = """a = Exp(x)
        b = Sin(a)
        c = Mul(b, a)
        d = Max(c, a)
        e = Cos(d)
        f = Mul(e, d)
        g = Min(f, d)
        h = Mul(g, d)
        y = Add(h, a)
        return y"""
    options = {"without": [*WHOLE["without"], "reorder"], "memories": {"f": 2048, "s": 4096}}
    plan = compiled(KIB, body, **options)
    assert "Transfer" in [node.op.kind for node in plan.memory.graph.nodes]
    assert plan.memories[1].traffic_bytes == 2048
    planner.check(plan)


def test_placed_state_counts_against_its_memory():
    inputs, body = f"{KIB}, s: float32[256]", "n = Add(s, x)\ny = Neg(n)\nreturn n, y"
    options = {"state": {"s": "n"}, "memories": {"fast": 1024, "slow": 1024}}
    plan = compiled(inputs, body, place={"state": "fast"}, **options)
    assert [(each.nbytes, each.state_bytes) for each in plan.memories] == [(0, 1024), (1024, 0)]
    planner.check(plan)


@pytest.mark.parametrize("target", ["numpy", pytest.param("c", marks=pytest.mark.slow)])
@pytest.mark.parametrize("options", [{}, {"io": "caller"}, {"keep": ["x"], "place": {"x": "b"}}])
def test_a_spread_plan_is_saved_checked_and_exported(tmp_path, target, options):
    need_program("cc")
    memories = {"a": "5KiB", "b": "20KiB", "c": "20KiB"}
    planner.compile(network(), target=target, memories=memories, **options).save(tmp_path / "p")
    plan = planner.load(tmp_path / "p")
    assert plan.arena_bytes == sum(each.nbytes for each in plan.memories)
    planner.check(plan)
    if target == "c":
        feeds = planner.seeded_feeds(plan)
        ((found,),) = Exported(plan).run([list(feeds.values())], "portable")
        np.testing.assert_allclose(found, planner.Runtime(plan).run(feeds)["y"], atol=1e-4)


def test_random_graphs_are_spread_safely():
    spread = 0
    for seed in range(20):
        model, feeds = random_model(seed)
        whole = planner.compile(model).arena_bytes
        sizes = {"a": whole // 4, "b": whole // 2, "c": whole}
        plan = planner.compile(model, memories=sizes, without=["tiling"])
        planner.check(plan, feeds)
        spread += sum(each.nbytes > 0 for each in plan.memories) > 1
    assert spread > 10


def test_the_verifier_checks_each_memory():
    plan = compiled(KIB, TWO_AT_ONCE, memories={"a": 1024, "b": 1024}, place={"x": "b"}, **WHOLE)
    memory, (a, b) = plan.memory, plan.memory.memories
    faults = {
        "outside its memory": replace(memory, cuts=(512,)),
        "a has 1000 bytes": replace(memory, memories=(replace(a, capacity_bytes=1000), b)),
        "names no memory": replace(memory, memories=()),
        "x is not in a": replace(memory, memories=(replace(a, required=("x",)), b)),
    }
    for message, broken in faults.items():
        with pytest.raises(planner.VerificationError, match=message):
            verify(broken, target_of(plan.options))


def test_a_refusal_says_what_is_too_large_and_offers_a_size_that_is_met():
    with pytest.raises(
        planner.BudgetError, match=r"takes 1,024 bytes in one piece.*, b\."
    ) as error:
        compiled(KIB, TWO_AT_ONCE, memories={"a": 512, "b": 1000})
    offers = re.findall(r"--memory (\w)=(\d+), which is met", str(error.value))
    assert len(offers) == 2
    for name, size in offers:
        compiled(KIB, TWO_AT_ONCE, memories={"a": 512, "b": 1000} | {name: int(size)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memories": {"a": -1}}, "Give it a name, and bytes"),
        ({"memories": {"a": 9999}, "budget": "min"}, "Leave out --budget"),
        ({"memories": {"sram": 9999}, "place": {"x": "sran"}}, "Did you mean sram"),
        ({"memories": {"a": 9999}, "place": {"z": "a"}}, "no input, output or kept tensor named z"),
        ({"memories": {"a": 9999}, "place": {"x": "a"}, "io": "caller"}, "outside the arena"),
        ({"memories": {"a": 9, "b": 9999}, "place": {"x": "a"}}, "x takes 1,024 bytes, too many"),
    ],
)
def test_bad_memories_are_refused_with_the_cause(options, message):
    with pytest.raises(planner.PlannerError, match=message):
        compiled(KIB, TWO_AT_ONCE, **options)


def test_the_command_line_gives_each_memory_and_tflm_refuses():
    model = need_data("tflite/hello_world.tflite")
    flags = ["--memory", "dtcm=1KiB", "--memory", "sram = 2k"]
    found = json.loads(command("compile", model, "--target", "c", *flags, "--json").out)
    assert [each["capacity_bytes"] for each in found["memories"]] == [1024, 2048]
    assert found["arena_bytes"] == sum(each["bytes"] for each in found["memories"])
    assert "offsets in one arena" in command("compile", model, "--target", "tflm", *flags).err


@pytest.mark.slow
def test_the_example_puts_each_part_where_its_linker_script_says(tmp_path):
    need_emulator("cortex-m55")
    need_program("make")
    memories = {"dtcm": "8KiB", "ddr": "64KiB"}
    model = need_data("tflite/vww.tflite")
    plan = planner.compile(model, target="c", cpu="cortex-m55", memories=memories)
    shutil.copytree(ROOT / "examples/memories", tmp_path, dirs_exist_ok=True)
    planner.export(plan, tmp_path / "model")
    feeds = planner.seeded_feeds(plan)
    (tmp_path / "input.bin").write_bytes(next(iter(feeds.values())).tobytes())
    printed = shell(f"make run BOARD='{ROOT}/planner/targets/c/firmware/board' 2>&1", tmp_path)
    assert f"fast_at {0x20000000}" in printed and f"slow_at {0x70000000}" in printed
    (expected,) = planner.Runtime(planner.compile(model)).run(feeds).values()
    assert (tmp_path / "output.bin").read_bytes() == expected.tobytes()
    assert run_on_board(plan, feeds, "").measured.ram_bytes < plan.arena_bytes + 4096

"""One build for every size: exported under the sanitizers, and behind the runtime."""

import io
from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.ops.movement import Pad
from ir.ops.reduction import Cumulative
from ir.ops.sampling import Resize
from ir.ops.spatial import ConvTranspose, Window
from passes.verify import prove, verify
from planner.runtime.check.board import run_on_board
from planner.targets.c.build import Compiler
from planner.targets.c.generate import model_files
from planner.targets.c.target import CTarget
from tests.support import random_ir
from tests.support.c_programs import run_sanitized
from tests.support.decoders import STATE, decoded, decoder
from tests.support.graphs import graph
from tests.support.needs import need_program
from tests.support.runs import dirty_arena

BAD_DIMS = 5


def run_exported(plan, runs, defines=""):
    """Each run is its dimensions and its feeds. It gives its outputs, or a status."""
    CTarget().prove(plan.memory)
    stdin = b"".join(
        np.int32(dims).tobytes() + b"".join(feeds[name].tobytes() for name in plan.inputs if feeds)
        for dims, feeds in runs
    )
    defines += "#define CALLER_IO\n" * plan.memory.boundary.caller_inputs
    done = run_sanitized(model_files(plan.memory, "model"), "c_dims.c", "portable", stdin, defines)
    assert done.returncode == 0, done.stderr.decode()
    output = io.BytesIO(done.stdout)

    def read(dtype, shape):
        return np.ndarray(shape, dtype, output.read(int(np.prod(shape)) * np.dtype(dtype).itemsize))

    return [
        int(read("int32", ()))
        or [
            read(t.type.dtype.numpy, read("int32", 8)[: t.type.rank])
            for t in plan.memory.graph.outputs
        ]
        for _ in runs
    ]


def detector():
    """Down and up again, on images whose sides are multiples of 4."""
    random, b = np.random.default_rng(0), planner.Builder()
    height, width = (4 * planner.bounded_dim(f"{side}/4", 1, 300) for side in ("height", "width"))

    def weights(*shape):
        return random.normal(0, 0.3, shape).astype(np.float32)

    x = b.apply(Pad((0, 0, 1, 1), (0, 0, 1, 1), "reflect"), b.input("x", (1, 3, height, width)))
    half = b.relu(b.conv(x, weights(4, 3, 3, 3), stride=2))
    quarter = b.pool(b.conv(half, weights(4, 1, 3, 3), padding=1, groups=4), "max", 2)
    size = (height // 2, width // 2)
    ups = [b.apply(Resize((2, 3), size, mode), quarter) for mode in ("nearest", "linear")]
    window = replace(Window.of((2, 2)), strides=(2, 2))
    ups.append(b.apply(ConvTranspose(window, (0, 0)), quarter, b.constant(weights(4, 4, 2, 2))))
    y = b.conv(b.concat([half, *ups], 1), weights(2, 16, 1, 1))
    return b.build([b.apply(Cumulative("sum", 3, reverse=True), y), b.mean(half, (2, 3))])


@pytest.mark.slow
@pytest.mark.parametrize("where", ["arena", "caller"])
def test_one_export_takes_every_image_and_refuses_other_sizes(where):
    sizes = [(4, 4), (4, 12), (16, 8), (1200, 4), (20, 28)]
    random, reference = np.random.default_rng(1), planner.Runtime(planner.compile(detector()))
    runs = [(s, {"x": random.normal(size=(1, 3, *s)).astype(np.float32)}) for s in sizes]
    refused = [(size, None) for size in ((0, 4), (4, 1204), (6, 4), (-4, 4), (2**31 - 4, 4))]
    found = run_exported(planner.compile(detector(), target="c", io=where), runs + refused)
    assert found[len(runs) :] == [BAD_DIMS] * len(refused)
    for (_, feeds), outputs in zip(runs, found, strict=False):
        for value, right in zip(outputs, reference.run(feeds).values(), strict=True):
            assert value.shape == right.shape
            np.testing.assert_allclose(value, right, atol=1e-4)


@pytest.mark.slow
def test_an_exported_cache_grows_rewinds_and_refuses_to_overflow():
    plan = planner.compile(decoder(), target="c", state=STATE)
    feeds, right, _ = zip(*decoded(decoder(), [4, 1, 4, 1]), strict=True)
    runs = [((-7, each["x"].shape[1]), each) for each in feeds]
    *outputs, full = run_exported(plan, [*runs, ((0, 1), None)], "#define READS_LENGTHS\n")
    assert full == BAD_DIMS
    for (value,), expected in zip(outputs, right, strict=True):
        np.testing.assert_allclose(value, expected, atol=1e-4)
    runs = [((4, 1), feeds[1]), ((0, 4), feeds[0]), ((4, 1), feeds[1]), ((4, 1), feeds[1])]
    unfilled, _, _, (again,) = run_exported(plan, runs)
    assert unfilled == BAD_DIMS
    np.testing.assert_allclose(again, right[1], atol=1e-4)


@pytest.mark.slow
def test_a_cache_grows_on_an_emulated_board():
    need_program("arm-none-eabi-gcc"), need_program("qemu-system-arm")
    plan = planner.compile(decoder(layers=1), target="c", cpu="cortex-m4", state=STATE)
    assert len(run_on_board(plan, planner.seeded_feeds(plan)).measured.results) == 3


@pytest.mark.slow
def test_the_runtime_builds_once_and_borrows_the_weights(monkeypatch):
    b, builds, link = planner.Builder(), [], Compiler.link
    weights = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    y = b.matmul(b.input("x", (planner.bounded_dim("n", 0, 40), 256)), weights)
    runtime = planner.Runtime(planner.compile(b.build({"y": y}), target="c"))
    monkeypatch.setattr(Compiler, "link", lambda *given: builds.append(given) or link(*given))
    for rows in range(41):
        x = weights[:rows]
        np.testing.assert_allclose(runtime.run({"x": x})["y"], x @ weights, atol=1e-3)
    ((_, files, _),) = builds
    assert "float" not in files["model_weights.h"]


def test_what_one_build_cannot_serve_runs_but_is_not_exported(tmp_path):
    body = 'y = Resize(x, axes=[0], sizes=[3], mode="linear")\nreturn y'
    plan = planner.compile(graph("x: float32[$n]", body, "dim n = 1..1000"), target="c")
    assert planner.Runtime(plan).run({"x": np.arange(9.0, dtype=np.float32)})["y"].tolist() == [
        1,
        4,
        7,
    ]
    with pytest.raises(planner.UnsupportedError, match=r"for each value of n.*--dim n=N"):
        planner.export(plan, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_proof_finds_a_fault_between_the_samples(tmp_path):
    """The result lands on its operand only for the sizes 2 and 3."""
    n = planner.bounded_dim("n", 1, 100)
    b = planner.Builder()
    plan = planner.compile(
        b.build({"y": b.relu(b.input("x", (n,)))}), target="c", without=["reuse"]
    )
    memory = plan.memory
    assert (
        memory.buffer_of(memory.graph.inputs[0]).offset
        != memory.buffer_of(memory.graph.outputs[0]).offset
    )
    prove(memory, CTarget())
    bump = ((n + 98) // 100 - (n + 96) // 100) * 400
    moved = replace(memory.views["y"], byte_offset=bump)
    edited = replace(memory, views={**memory.views, "y": moved})
    verify(edited, CTarget())
    with pytest.raises(planner.VerificationError, match=r"with n=[23]\.\..*y at bytes"):
        planner.export(replace(plan, memory=edited), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 80])
def test_random_graphs_are_proved_and_right_at_every_size(first):
    served = 0
    for seed in range(first, first + 40):
        source, sizes = random_ir.random_graph(seed)
        try:
            plan = planner.compile(source, target="c", io=("arena", "caller")[seed % 2])
        except planner.UnsupportedError:
            continue
        if not plan.memory.dims:
            continue
        CTarget().prove(plan.memory)
        served += CTarget().serves_every_size(plan.memory)
        runtime, state = planner.Runtime(plan, dirty_arena(plan)), {}
        for n in sizes:
            feeds = random_ir.random_feeds(source, n)
            right = random_ir.interpret(source, n, feeds, state)
            for name, value in runtime.run(feeds).items():
                np.testing.assert_array_equal(value, right[name], f"seed {seed}, n={n}")
    assert served > 5

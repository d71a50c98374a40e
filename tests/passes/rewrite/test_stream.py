"""`io="stream"`: each byte passes through a callback once, and no end is ever whole."""

import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.dims import symbol
from ir.errors import InputError, UnsupportedError, VerificationError
from ir.ops.streams import Callback
from ir.ops.views import Identity
from passes.verify import verify
from planner.runtime.check.compare import check
from planner.targets.c.generate import model_files
from tests.support.c_programs import run_sanitized
from tests.support.needs import need_data, need_program
from tests.support.tiling import (
    RandomNetwork,
    assert_same_outputs,
    convolutions,
    evaluated,
    random_feeds,
    random_loops,
)

TARGETS = ["numpy", pytest.param("c", marks=pytest.mark.slow)]


class Caller:
    """Feeds a stream from arrays, and remembers each call."""

    def __init__(self, feeds, expected):
        self.arrays = {("in", name): np.array(each) for name, each in feeds.items()}
        self.arrays |= {("out", name): np.zeros_like(each) for name, each in expected.items()}
        self.calls = {key: [] for key in self.arrays}

    def part(self, key, offset, data):
        self.calls[key].append((offset, len(data)))
        return self.arrays[key].reshape(-1).view(np.uint8)[offset : offset + len(data)]

    def read(self, name, offset, into):
        into[:] = self.part(("in", name), offset, into).data

    def write(self, name, offset, data):
        self.part(("out", name), offset, data)[:] = data

    def counts(self, key):
        counts = np.zeros(self.arrays[key].nbytes, int)
        for offset, nbytes in self.calls[key]:
            counts[offset : offset + nbytes] += 1
        return counts

    def rows(self, key, axis):
        array = self.arrays[key]
        starts = [offset // array.itemsize for offset, _ in self.calls[key]]
        return np.unravel_index(starts, array.shape)[axis].tolist()


def streamed(plan, feeds, expected, **given):
    if plan.target == "c":
        need_program("cc")
    caller = Caller(feeds, expected)
    planner.Runtime(plan).run_stream(caller.read, caller.write, **given)
    assert_same_outputs({name: caller.arrays["out", name] for name in expected}, expected)
    listed = [each.name for each in plan.memory.graph.outputs]
    assert all(caller.counts(("in", name)).max() <= 1 for name in feeds)
    assert all((caller.counts(("out", name)) == listed.count(name)).all() for name in expected)
    return caller


def image_filter(channels_last, rows=96):
    builder, numbers = planner.Builder(), np.random.default_rng(0)
    x = builder.input("x", (1, rows, 64, 3) if channels_last else (1, 3, rows, 64))
    for depth, filters in ((3, 4), (4, 3)):
        shape = (filters, 3, 3, depth) if channels_last else (filters, depth, 3, 3)
        weights = numbers.normal(size=shape).astype("float32")
        name = "y" if filters == 3 else None
        x = builder.conv(x, weights, padding=1, channels_last=channels_last, name=name)
    return builder.build(x)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "nhwc"])
def test_an_image_goes_in_and_out_by_rows_in_order(channels_last, target):
    graph = image_filter(channels_last)
    plan, feeds = planner.compile(graph, io="stream", target=target), random_feeds(graph)
    assert plan.arena_bytes < feeds["x"].nbytes / 3
    caller = streamed(plan, feeds, evaluated(graph, feeds))
    for key in caller.calls:
        rows = caller.rows(key, 1 if channels_last else 2)
        assert rows == sorted(rows) and len(set(rows)) > 8
    assert_same_outputs(planner.Runtime(plan).run(feeds), evaluated(graph, feeds))
    assert check(plan).tensors == 2


@pytest.mark.slow
@pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "nhwc"])
def test_exported_c_streams_under_the_sanitizers_and_stops_when_told(channels_last):
    graph = image_filter(channels_last)
    plan, feeds = planner.compile(graph, io="stream", target="c"), random_feeds(graph)
    files = model_files(plan.memory, "model")
    done = run_sanitized(files, "c_stream.c", "portable", feeds["x"].tobytes())
    assert done.returncode == 0, done.stderr.decode()
    found = np.frombuffer(done.stdout, np.float32).reshape(graph.outputs[0].type.shape)
    assert_same_outputs({"y": found}, evaluated(graph, feeds))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["numpy", "c"])
def test_a_1080p_u_net_with_bilinear_resizes_streams_in_14_mib(target):
    model = need_data("cases/unet_1080p_bilinear.onnx")
    assert planner.compile(model, io="stream", target=target).arena_bytes <= 14 << 20


def test_state_is_carried_from_one_streamed_run_to_the_next():
    builder = planner.Builder()
    x = builder.input("x", (1, 64, 16, 2))
    memory = builder.state("memory", np.ones(x.type.shape, "float32"))
    _, y = convolutions(builder=builder, x=builder.add(x, memory), layers=1)
    builder.update(memory, y)
    graph = builder.build(y)
    whole, stream = (planner.Runtime(planner.compile(graph, io=io)) for io in ("arena", "stream"))
    for feeds in (random_feeds(graph, seed) for seed in range(3)):
        caller = Caller(feeds, expected := whole.run(feeds))
        stream.run_stream(caller.read, caller.write)
        assert_same_outputs({y.name: caller.arrays["out", y.name]}, expected)


def test_the_process_never_holds_an_end_whole():
    plan = planner.compile(image_filter(False, rows=4096), io="stream")
    runtime = planner.Runtime(plan)
    tracemalloc.start()
    runtime.run_stream(lambda name, offset, into: None, lambda name, offset, data: None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < plan.memory.graph.inputs[0].type.nbytes / 4


@pytest.mark.parametrize("target", TARGETS)
def test_random_streams_give_the_untiled_results(target):
    for seed in range(8):
        is_int8 = seed % 4 > 1
        graph = RandomNetwork(seed, seed % 2 == 0, is_int8).build()
        plan, feeds = (
            random_loops(graph, random.Random(seed), io="stream", target=target),
            random_feeds(graph),
        )
        streamed(plan, feeds, evaluated(graph, feeds))


@pytest.mark.parametrize("target", TARGETS)
def test_what_cannot_stream_goes_whole_even_if_it_repeats_or_is_an_input(target):
    builder = planner.Builder()
    x, _ = builder.input("x", (4,)), builder.input("unused", (2,))
    a, seven = builder.add(x, x, name="a"), builder.constant(np.float32([7]), name="seven")
    plan = planner.compile(builder.build([a, x, a, seven]), io="stream", target=target)
    feeds = {"x": np.float32([1, 2, 3, 4]), "unused": np.float32([0, 0])}
    expected = {"a": 2 * feeds["x"], "x": feeds["x"], "seven": np.float32([7])}
    assert not streamed(plan, feeds, expected).calls["in", "unused"]
    assert_same_outputs(planner.Runtime(plan).run(feeds), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_bounded_inputs_are_given_their_shapes(target):
    builder = planner.Builder()
    y = builder.relu(builder.input("x", (symbol("n", 1, 9), 2)), name="y")
    plan = planner.compile(builder.build(y), io="stream", target=target)
    for count in (1, 5):
        x = np.linspace(-1, 1, 2 * count, dtype="float32").reshape(count, 2)
        streamed(plan, {"x": x}, {"y": np.maximum(x, 0)}, shapes={"x": x.shape})
    with pytest.raises(InputError, match="Give its shape"):
        planner.Runtime(plan).run_stream(print, print)


@pytest.mark.parametrize("target", TARGETS)
def test_an_exception_in_a_callback_ends_the_run_and_the_next_one_works(target):
    graph = image_filter(True)
    runtime = planner.Runtime(planner.compile(graph, io="stream", target=target))
    offsets = []

    def read(name, offset, into):
        offsets.append(offset)
        raise OSError("the camera is unplugged")

    with pytest.raises(OSError, match="unplugged"):
        runtime.run_stream(read, print)
    assert offsets == [0]
    feeds = random_feeds(graph)
    assert_same_outputs(runtime.run(feeds), evaluated(graph, feeds))


def test_a_stream_is_saved_and_loaded(tmp_path):
    graph = image_filter(False)
    planner.compile(graph, io="stream").save(tmp_path / "a.plan")
    feeds = random_feeds(graph)
    streamed(planner.load(tmp_path / "a.plan"), feeds, evaluated(graph, feeds))


def test_misuse_is_explained():
    builder, y = convolutions(rows=8)
    graph = builder.build(y)
    with pytest.raises(InputError, match='io="stream"'):
        planner.Runtime(planner.compile(graph)).run_stream(print, print)
    with pytest.raises(UnsupportedError, match="can't be kept"):
        planner.compile(graph, io="stream", keep=["x"])


def test_the_verifier_lets_only_callbacks_touch_the_ends():
    plan = planner.compile(image_filter(True, rows=4), io="stream", without=["tiling"])
    nodes = plan.memory.graph.nodes
    for step in (step for step, node in enumerate(nodes) if isinstance(node.op, Callback)):
        copied = (*nodes[:step], replace(nodes[step], op=Identity()), *nodes[step + 1 :])
        memory = replace(plan.memory, graph=replace(plan.memory.graph, nodes=copied))
        with pytest.raises(VerificationError, match="used by more than its callback"):
            verify(memory, plan.bound_target)

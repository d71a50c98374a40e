"""Tensors outside the arena: strings, objects, and outputs adopted from a C library."""

import gc
import runpy
import weakref

import numpy as np
import pytest

import planner
from planner import DType, Region, Runtime, custom_operator, ops
from tests.support.needs import ROOT, need_program
from tests.support.runtime_cases import X, hooked, onnx_model

BOTH = pytest.mark.parametrize("io", ["arena", "caller"])
BYTES = np.array([3, 3, 200], np.uint8)


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "examples" / "adopted_output.py"))


@pytest.fixture(scope="module")
def library(example, tmp_path_factory):
    need_program("cc")
    return example["build_library"](tmp_path_factory.mktemp("histogram"))


def watched_histogram(histogram, hook, **options):
    """`hook` is called by the last reader of the histogram, and by the step after it."""
    builder, watch = planner.Builder(), hooked(hook)
    counts = histogram(builder, builder.input("x", (3,), "uint8"))
    y = watch(builder, watch(builder, counts))
    return planner.compile(builder.build({"y": y}), **options), counts.name


@BOTH
def test_an_adopted_output_is_released_at_its_last_use(example, library, io):
    outstanding = []
    plan, name = watched_histogram(
        example["register"](library),
        lambda: outstanding.append(library.histogram_outstanding()),
        io=io,
    )
    runtime = Runtime(plan)
    for _ in range(3):
        assert np.array_equal(runtime.run({"x": BYTES})["y"], np.bincount(BYTES, minlength=256))
    assert outstanding == [1, 0] * 3
    assert list(plan.heap_tensors) == [name]
    statistics = runtime.statistics
    assert (statistics.allocations, statistics.bytes_in_use) == (4, plan.arena_bytes)
    assert statistics.peak_bytes == plan.arena_bytes + 2048


def test_an_adopted_output_is_released_when_a_later_step_fails(example, library):
    plan, _ = watched_histogram(example["register"](library), lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Runtime(plan).run({"x": BYTES})
    assert library.histogram_outstanding() == 0


@BOTH
def test_a_returned_output_outlives_the_adopted_buffer(example, library, io):
    builder = planner.Builder()
    counts = example["register"](library)(builder, builder.input("x", (3,), "uint8"))
    graph = builder.build({"y": counts, "part": builder.slice(counts, 0, 2, 5)})
    plan = planner.compile(graph, io=io)
    outputs = Runtime(plan).run({"x": BYTES})
    assert library.histogram_outstanding() == 0
    assert (outputs["y"].sum(), outputs["part"].tolist()) == (3, [0, 2, 0])
    assert planner.check(plan).tensors == 2


class Allocating:
    """An operator with two adopted outputs, which `deliver` hands over."""

    def __init__(self, deliver):
        self.made, self.released, self.read = [], [], []
        allocate = custom_operator(
            "test.Two", inputs="x", outputs=["p", "q"], types=lambda x: [x, x], allocates=True
        )(lambda op: deliver(op, self.region))
        read = custom_operator("test.Read", inputs=["p", "q"], outputs="y", types=lambda p, q: p)(
            lambda op: self.read.extend(op[name].ctypes.data for name in "pq")
        )
        builder = planner.Builder()
        y = read(builder, *allocate(builder, builder.input("x", (4,))))
        self.runtime = Runtime(planner.compile(builder.build(y)))

    def region(self, nbytes=16, offset=0, fails=False):
        memory = np.zeros(nbytes + offset, np.uint8)[offset:]
        self.made.append(memory.ctypes.data)

        def release():
            self.released.append(memory.ctypes.data)
            if fails:
                raise OSError("the device is gone")

        return Region.adopt(memory, release=release)


def test_readers_get_the_buffer_itself_and_a_failed_release_stops_no_other(caplog):
    def deliver(op, region):
        op.adopt("p", region(fails=True), "float32", (4,))
        op.adopt("q", region(), "float32", (4,))

    case = Allocating(deliver)
    case.runtime.run({"x": X})
    assert case.made == case.read == case.released
    assert "release callback failed" in caplog.text
    assert "the device is gone" in caplog.text


@pytest.mark.parametrize(
    ("second", "error"),
    [
        (lambda op, new, p: op.adopt("q", new(), "int32", (4,)), planner.OperandTypeError),
        (lambda op, new, p: op.adopt("q", new(), "float32", (2, 2)), planner.OperandTypeError),
        (lambda op, new, p: op.adopt("q", new(12), "float32", (4,)), planner.OperandTypeError),
        (lambda op, new, p: op.adopt("q", new(16, 1), "float32", (4,)), planner.StorageError),
        (lambda op, new, p: op.adopt("z", new(), "float32", (4,)), planner.BindingError),
        (lambda op, new, p: op.adopt("p", new(), "float32", (4,)), planner.OperandCountError),
        (lambda op, new, p: op.adopt("q", p, "float32", (4,)), planner.StorageError),
        (lambda op, new, p: op.adopt("q", X, "float32", (4,)), planner.StorageError),
        (lambda op, new, p: 1 / 0, ZeroDivisionError),
    ],
)
def test_every_buffer_is_released_once_when_a_delivery_fails(second, error):
    def deliver(op, region):
        op.adopt("p", first := region(), "float32", (4,))
        second(op, region, first)

    case = Allocating(deliver)
    with pytest.raises(error):
        case.runtime.run({"x": X})
    assert sorted(case.released) == sorted(case.made)
    gc.collect()
    assert sorted(case.released) == sorted(case.made)
    assert case.read == []


class Box:
    def __init__(self, value):
        self.value = value


def test_objects_are_released_at_their_last_use():
    boxes, alive = [], []

    @custom_operator("box", inputs="x", outputs="y", types=lambda x: x.with_dtype(DType.OBJECT))
    def box(op):
        assert op["y"].tolist() == [None] * 4
        op["y"][...] = [Box(value) for value in op["x"]]
        boxes.extend(map(weakref.ref, op["y"]))

    @custom_operator("unbox", inputs="x", outputs="y", types=lambda x: x.with_dtype(DType.FLOAT32))
    def unbox(op):
        op["y"][...] = [each.value for each in op["x"]]

    builder = planner.Builder()
    boxed = builder.slice(box(builder, builder.input("x", (4,))), 0, 1, 3)
    y = hooked(lambda: alive.extend(filter(None, (each() for each in boxes))))(
        builder, unbox(builder, boxed)
    )
    runtime = Runtime(planner.compile(builder.build({"y": y})))
    for _ in range(2):
        assert runtime.run({"x": X})["y"].tolist() == [2, 3]
    assert (len(boxes), alive) == (8, [])


@BOTH
def test_strings_take_no_arena_bytes(io):
    builder = planner.Builder()
    words = builder.input("words", (2, 2), "string")
    joined = builder.apply(ops.JoinText(), words, builder.transpose(words, (1, 0)))
    plan = planner.compile(builder.build({"y": builder.concat([joined, words])}), io=io)
    runtime = Runtime(plan)
    outputs = runtime.run({"words": np.array([["a", "b"], ["c", "é"]])})
    assert outputs["y"].tolist() == [["aa", "bc"], ["cb", "éé"], ["a", "b"], ["c", "é"]]
    assert plan.arena_bytes == runtime.statistics.bytes_in_use == 0
    assert planner.check(plan).tensors == 3
    with pytest.raises(planner.InputError, match="other objects"):
        runtime.run({"words": np.full((2, 2), None)})


def test_a_loop_carries_strings():
    text = """g (int64 n, string[1] x) => (string[1] y) {
        y = Loop<body = step (int64 i, bool c, string[1] s) => (bool c, string[1] t) {
            t = StringConcat(s, x)
        }>(n, "", x)
    }"""
    runtime = Runtime(planner.compile(onnx_model(text, opset=20)))
    assert [runtime.run({"n": n, "x": ["ab"]})["y"][0] for n in (2, 0)] == ["ababab", "ab"]

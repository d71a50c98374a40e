import array
import gc
import mmap
import subprocess
import sys
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest

import planner
from planner import InputError, Region, Runtime, StorageError, ops
from tests.support.needs import need_data, need_program
from tests.support.runs import dirty_arena
from tests.support.runtime_cases import X, calling, chain, compiled

Y = [0, 2, 6, 12]
BOTH = pytest.mark.parametrize("io", ["arena", "caller"])


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@BOTH
@pytest.mark.parametrize(
    ("feeds", "problem"),
    [
        ({}, "no value is given for input x"),
        ({"x": X, "xx": X}, "no input named 'xx'. Did you mean x"),
        ({"x": X[:3]}, r"float32\[4\], but was fed the shape \[3\]"),
        ({"x": X.reshape(1, 4)}, r"shape \[1, 4\]"),
        ({"x": X.astype(np.float64)}, "is float32, but was given float64"),
        ({"x": X.astype(">f4")}, "was given >f4"),
        ({"x": None}, "NoneType"),
        ({"x": ["a", "b", "c", "d"]}, "can't hold"),
        ({"x": [[1], [2, 3]]}, "can't hold"),
        ([X], "Give a dict"),
    ],
)
def test_a_wrong_feed_is_refused_before_any_write(io, feeds, problem):
    plan = chain(io=io)
    arena, out = dirty_arena(plan), {"y": np.zeros(4, np.float32)}
    with pytest.raises(InputError, match=problem):
        Runtime(plan, arena).run(feeds, out=out)
    assert (arena == 0xFF).all()
    assert not out["y"].any()


def test_lists_are_converted_only_if_no_value_changes():
    runtime = Runtime(compiled("n: int8[2]", "y = Neg(n)\nreturn y"))
    assert runtime.run({"n": [1, 2]})["y"].tolist() == [-1, -2]
    for values in ([1, 2.5], [1, 300]):
        with pytest.raises(InputError, match="can't hold"):
            runtime.run({"n": values})


@BOTH
@pytest.mark.parametrize(
    ("out", "problem"),
    [
        ({"z": X}, "no output named 'z'"),
        ({"y": np.zeros(5, np.float32)}, r"out has float32\[5\]"),
        ({"y": np.zeros(4)}, "out has float64"),
        ({"y": np.frombuffer(bytes(16), np.float32)}, "read-only"),
        ({"y": [0.0] * 4}, "list"),
    ],
)
def test_a_wrong_out_is_refused_before_any_write(io, out, problem):
    plan = chain(io=io)
    arena = dirty_arena(plan)
    with pytest.raises(InputError, match=problem):
        Runtime(plan, arena).run({"x": X}, out=out)
    assert (arena == 0xFF).all()


def test_an_unsuitable_arena_is_refused():
    plan = chain()
    memory = Region.allocate(2 * plan.arena_bytes).typed("uint8", 2 * plan.arena_bytes)
    for arena, problem in [
        (memory[: plan.arena_bytes - 1], f"needs {plan.arena_bytes}"),
        (memory[1:], "misaligned: it starts 1 byte"),
        (memory.data.toreadonly(), "read-only"),
        (memory[::2], "not contiguous"),
        (4096, "int"),
    ]:
        with pytest.raises(StorageError, match=problem):
            Runtime(plan, arena)
    with pytest.raises(InputError, match="not a plan"):
        Runtime("model.plan")


def test_any_buffer_can_be_the_arena_but_no_feed_may_be_in_it():
    memory = mmap.mmap(-1, 4096)
    runtime = Runtime(chain(), memory)
    assert runtime.run({"x": X})["y"].tolist() == Y
    inside = np.frombuffer(memory, np.float32, 4)
    for feed, out in ((inside, None), (X, {"y": inside})):
        with pytest.raises(StorageError, match="inside the arena"):
            runtime.run({"x": feed}, out)


def test_a_runtime_follows_its_region_until_that_is_released():
    plan = chain()
    arena = Region.borrow(dirty_arena(plan))
    runtime, other = Runtime(plan, arena), dirty_arena(plan)
    arena.repoint(other)
    assert runtime.run({"x": X})["y"].tolist() == Y
    assert (other != 0xFF).any()
    arena.release()
    with pytest.raises(StorageError):
        runtime.run({"x": X})


@BOTH
def test_buffer_protocol_and_dlpack_objects_are_read_and_written(io):
    runtime = Runtime(chain(io=io))
    buffer, exchanged = array.array("f", [0] * 4), np.zeros(4, np.float32)
    runtime.run({"x": OnlyDLPack(X)}, out={"y": buffer})
    runtime.run({"x": array.array("f", X)}, out={"y": OnlyDLPack(exchanged)})
    assert buffer.tolist() == exchanged.tolist() == Y


def test_with_the_callers_io_kernels_work_on_its_own_arrays():
    seen = []
    probe = planner.custom_operator("test.Probe", inputs="x", outputs="y", types=lambda x: x)
    kernel = probe(lambda op: seen.append((op["x"].ctypes.data, op["y"].ctypes.data)))
    builder = planner.Builder()
    graph = builder.build({"y": kernel(builder, builder.input("x", (4,)))})
    runtime = Runtime(planner.compile(graph, io="caller"))
    pairs = [(X.copy(), X.copy()) for _ in range(3)]
    for x, y in pairs:
        assert runtime.run({"x": x}, {"y": y})["y"] is y
    assert seen == [(x.ctypes.data, y.ctypes.data) for x, y in pairs]
    assert runtime.arena_bytes == 0


def test_arrays_that_cannot_be_used_in_place_are_refused():
    runtime, wide = Runtime(chain(io="caller")), np.zeros(8, np.float32)
    crooked = np.frombuffer(bytearray(17), np.float32, 4, 1)
    for x, y, problem in [
        (wide[::2], X.copy(), "input x is not contiguous"),
        (X, wide[::2], "output y is not contiguous"),
        (crooked, X.copy(), "not aligned to 4"),
        (wide[:4], wide[3:7], "output y and input x overlap"),
    ]:
        with pytest.raises(StorageError, match=problem):
            runtime.run({"x": x}, {"y": y})
    wide[::2] = X
    Runtime(chain()).run({"x": wide[::2]}, {"y": wide[::2]})
    assert wide[::2].tolist() == Y


@BOTH
def test_two_outputs_cannot_share_an_array(io):
    plan = compiled("x: float32[4]", "a = Neg(x)\nb = Abs(x)\nreturn a, b", io=io)
    with pytest.raises(StorageError, match="overlap"):
        Runtime(plan).run({"x": X}, dict.fromkeys("ab", X.copy()))


@BOTH
def test_without_out_the_runtime_keeps_none_of_the_callers_arrays(io):
    runtime, x = Runtime(chain(io=io)), X.copy()
    references = [weakref.ref(x), weakref.ref(runtime.run({"x": x})["y"])]
    del x
    assert [each() for each in references] == [None, None]


@BOTH
def test_kept_tensors_are_read_after_a_run(io):
    runtime, x = Runtime(chain(keep=["square", "x"], io=io)), X.copy()
    with pytest.raises(InputError, match=r"run\(\) first"):
        runtime.read("square")
    runtime.run({"x": x})
    x[...] = 0
    assert runtime.read("square").tolist() == [1, 4, 9, 16]
    assert runtime.read("x").tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match=r"keep=\['y'\]"):
        runtime.read("y")


def test_a_kept_tensor_is_never_read_from_another_models_bytes():
    plan = chain(keep=["square"])
    for arena in (planner.ArenaPool(plan), dirty_arena(plan)):
        first, second = Runtime(plan, arena), Runtime(chain(), arena)
        first.run({"x": X})
        second.run({"x": 2 * X})
        if isinstance(arena, planner.ArenaPool):
            assert first.read("square").tolist() == [1, 4, 9, 16]
            continue
        for problem in ("overwritten square", "no value"):
            with pytest.raises(InputError, match=problem):
                first.read("square")


@BOTH
def test_packed_tensors_are_bytes_inside_and_values_outside(io):
    builder = planner.Builder()
    x, n = builder.input("x", (3, 7001)), builder.input("n", (3, 7001), "int4")
    casts = {"y": (planner.DType.INT4, x), "z": (planner.DType.FLOAT32, n)}
    graph = builder.build({name: builder.apply(ops.Cast(to), t) for name, (to, t) in casts.items()})
    values = np.random.default_rng(0).integers(-8, 8, (3, 7001))
    feeds = {"x": values.astype(np.float32), "n": values.astype(ml_dtypes.int4)}
    outputs = Runtime(planner.compile(graph, io=io)).run(feeds)
    assert outputs["y"].dtype == ml_dtypes.int4
    assert np.array_equal(outputs["y"].astype(int), values)
    assert np.array_equal(outputs["z"], values)


def test_a_run_is_silent_and_leaves_numpys_settings():
    runtime = Runtime(compiled("x: float32[4]", "y = Log(x)\nreturn y"))
    size = np.getbufsize()
    with np.errstate(all="raise"):
        assert np.isnan(runtime.run({"x": -X})["y"]).all()
        assert (np.geterr()["invalid"], np.getbufsize()) == ("raise", size)


def test_an_exception_leaves_the_runtime_usable():
    divisors = iter([0, 1])
    runtime = Runtime(calling(lambda: 1 / next(divisors)))
    with pytest.raises(ZeroDivisionError) as caught:
        runtime.run({"x": X})
    assert "test.Hook y" in caught.value.__notes__[0]
    assert runtime.run({"x": X})["y"].tolist() == X.tolist()


def test_ten_thousand_runs_leak_nothing():
    runtime, out = Runtime(chain(keep=["square"])), {"y": X.copy()}
    runtime.run({"x": X}, out)
    gc.collect()
    before = sys.getallocatedblocks()
    for _ in range(10_000):
        runtime.run({"x": X}, out)
    gc.collect()
    assert sys.getallocatedblocks() - before < 200
    assert runtime.statistics.allocations == 1


@BOTH
def test_nothing_in_proportion_to_the_tensors_is_allocated_beside_the_arena(io):
    body = "a = Tanh(x)\nb = MatMul(a, x)\ny = Add(a, b)\nreturn y"
    plan = compiled("x: float32[512,512]", body, io=io)
    feeds, arena = planner.seeded_feeds(plan), dirty_arena(plan)
    out = Runtime(plan).run(feeds)
    tracemalloc.start()
    Runtime(plan, arena).run(feeds, out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 128 << 10


def test_an_opaque_node_is_planned_but_not_run():
    builder = planner.Builder()
    x = builder.input("x", (4,))
    plan = planner.compile(builder.build(builder.apply(ops.Opaque("Mystery", (x.type,)), x)))
    with pytest.raises(planner.UnsupportedError, match="no kernel for Mystery"):
        Runtime(plan)


def test_a_plan_for_other_kernels_is_planned_again():
    path = need_data("tflite/micro_speech.tflite")
    device, host = planner.compile(path, target="tflm-reference"), planner.compile(path)
    runtime, feeds = Runtime(device), planner.seeded_feeds(host)
    assert runtime.arena_bytes == host.arena_bytes
    np.testing.assert_equal(runtime.run(feeds), Runtime(host).run(feeds))
    with pytest.raises(StorageError, match="in place of tflm-reference's"):
        Runtime(device, Region.allocate(host.arena_bytes - 1))


def test_a_saved_plan_runs_without_the_importers(tmp_path):
    chain().save(tmp_path / "chain.plan")
    program = (
        "import planner, sys; plan = planner.load(sys.argv[1]);"
        "print(planner.Runtime(plan).run({'x': [1, 2, 3, 4]})['y'].sum(),"
        "{'onnx', 'networkx', 'flatbuffers'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "chain.plan"])
    assert printed.split() == [b"20.0", b"set()"]


@BOTH
def test_outputs_may_be_inputs_constants_scalars_empty_or_repeated(io):
    builder = planner.Builder()
    x, s, empty = builder.input("x", (4,)), builder.input("s", ()), builder.input("e", (0, 3))
    a = builder.add(x, s)
    graph = builder.build([a, x, a, builder.constant([7.0]), builder.relu(empty), s])
    runtime = Runtime(planner.compile(graph, io=io))
    feeds = {"x": X, "s": 1, "e": np.zeros((0, 3), np.float32)}
    outputs = runtime.run(feeds, runtime.run(feeds | {"s": 5}))
    assert [each.tolist() for each in outputs.values()] == [[2, 3, 4, 5], [1, 2, 3, 4], [7], [], 1]
    assert not np.shares_memory(outputs["x"], X)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: planner.seeded_feeds("model.plan"),
        lambda: planner.seeded_feeds(chain(), -1),
        lambda: planner.check("model.plan"),
        lambda: planner.Operator("op", {"x": (4,)}, {}, print),
        lambda: planner.MemoryGroup().manage(X),
        lambda: planner.MemoryGroup().manage(planner.TensorAllocator((4,)), -4),
        lambda: Region.allocate(8).resize((2, 2)),
        lambda: Region.allocate(8).typed("uint8", 2, 0, 1),
    ],
)
def test_arguments_of_the_wrong_kind_are_refused(misuse):
    with pytest.raises(InputError):
        misuse()


@BOTH
def test_a_target_may_run_the_plan_by_itself(io):
    need_program("cc")
    body = "total = Add(s, x)\ny = Mul(total, total)\nreturn total, y"
    options = {"state": {"s": "total"}, "target": "c", "io": io}
    plan = compiled("x: float32[4], s: float32[4]", body, **options)
    runtime = Runtime(plan, dirty_arena(plan))
    assert [runtime.run({"x": X})["y"][1] for _ in range(3)] == [4, 16, 36]
    assert runtime.read_state()["s"].tolist() == [3, 6, 9, 12]
    assert planner.check(plan).runs == 3


@pytest.mark.parametrize("value", [None, "1", 1e60])
def test_a_list_for_a_float_input_holds_only_numbers_that_fit(value):
    with pytest.raises(InputError, match="can't hold"):
        Runtime(chain()).run({"x": [value, 2, 3, 4]})

from operator import setitem

import numpy as np
import pytest

import planner
from planner import Runtime, custom_operator
from planner.targets.numpy import custom
from tests.support.runs import command, dirty_arena
from tests.support.runtime_cases import X, onnx_model

SCALED = """g (float[n] x) => (float[n] y) {
    a = Neg(x)
    b = test.Scale<factor = 2.5, tag = "é", order = [1, 2]>(a)
    y = Abs(b)
}"""
PLUGIN = """
import planner

@planner.custom_operator("test.Scale", inputs="x", outputs="y", types=lambda x, **_: x)
def scale(op):
    op["y"][...] = op["x"] * op.attributes["factor"]
"""


@pytest.fixture(autouse=True)
def no_registrations(monkeypatch):
    monkeypatch.setattr(custom, "_REGISTERED", {})


def register_scale(**changes):
    options = {"inputs": ["x"], "outputs": ["y"], "types": lambda x, **_: x} | changes
    seen = []

    @custom_operator("test.Scale", **options)
    def scale(op):
        seen.append(op)
        np.multiply(op["x"], op.attributes["factor"], out=op["y"])

    return seen


def scaled(n=4):
    return planner.compile(onnx_model(SCALED), dims={"n": n})


def test_an_onnx_node_resolves_to_its_registration(tmp_path):
    seen = register_scale()
    scaled((1, 4)).save(tmp_path / "scaled.plan")
    runtime = Runtime(planner.load(tmp_path / "scaled.plan"))
    assert [runtime.run({"x": X[:n]})["y"].tolist() for n in (2, 1)] == [[2.5, 5], [2.5]]
    assert seen[0].attributes == {"factor": 2.5, "order": (1, 2), "tag": "é"}


@pytest.mark.parametrize("in_place", [[], ["x"]])
def test_a_kernel_works_in_place_only_if_it_says_that_it_can(in_place):
    seen = register_scale(in_place=in_place)
    assert Runtime(scaled()).run({"x": X})["y"].tolist() == (2.5 * X).tolist()
    assert np.shares_memory(seen[0]["x"], seen[0]["y"]) == bool(in_place)


def test_scratch_is_planned_in_the_arena():
    seen = register_scale(scratch_bytes=lambda x, **_: 100 * x.nbytes)
    plan = scaled()
    arena = dirty_arena(plan)
    Runtime(plan, arena).run({"x": X})
    assert seen[0].scratch.nbytes >= 1600
    assert np.shares_memory(seen[0].scratch, arena)


def test_a_built_graph_takes_an_operator_with_several_outputs():
    @custom_operator("parts", inputs="x", outputs=["whole", "rest"], types=lambda x, by: [x, x])
    def parts(op):
        np.divmod(op["x"], op.attributes["by"], op["whole"], op["rest"])

    builder = planner.Builder()
    graph = builder.build(parts(builder, builder.input("x", (4,)), by=3))
    outputs = Runtime(planner.compile(graph)).run({"x": X})
    assert [each.tolist() for each in outputs.values()] == [[0, 0, 1, 1], [1, 2, 0, 1]]


def test_a_saved_plan_needs_the_same_registration(tmp_path):
    register_scale()
    path = tmp_path / "scaled.plan"
    scaled().save(path)
    for changes in ({"scratch_bytes": 64}, {"types": lambda x, **_: x.with_shape((2,))}):
        register_scale(**changes)
        with pytest.raises(planner.PlannerError, match=r"test\.Scale"):
            planner.load(path)
    custom._REGISTERED.clear()
    with pytest.raises(planner.UnsupportedError, match=r"test\.Scale is not registered"):
        planner.load(path)
    with pytest.raises(planner.UnsupportedError, match="Scale"):
        scaled()


def test_a_plan_is_not_run_with_a_later_kernel_that_shares_less():
    register_scale(in_place=["x"])
    plan = scaled()
    register_scale()
    with pytest.raises(planner.VerificationError, match=r"test\.Scale"):
        Runtime(plan)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"inputs": ["x", "z"]}, r"takes 2 input\(s\)"),
        ({"outputs": ["y", "z"]}, "one TensorType for each of y, z"),
        ({"types": lambda x: x}, "each attribute as a keyword"),
        ({"scratch_bytes": -1}, "scratch_bytes is -1"),
        ({"outputs": ["x"]}, "different name"),
        ({"in_place": ["y"]}, "must name inputs"),
    ],
)
def test_a_wrong_registration_is_refused(changes, problem):
    with pytest.raises(planner.InputError, match=problem):
        register_scale(**changes)
        scaled()


def test_the_command_line_loads_a_plugin(tmp_path):
    model, plugin = tmp_path / "scaled.onnx", tmp_path / "plugin.py"
    model.write_bytes(onnx_model(SCALED).SerializeToString())
    for text, status, printed in [
        (PLUGIN, 0, "passed"),
        (PLUGIN.replace('"factor"', '"f"'), 2, "KeyError: 'f'. It was raised by the kernel"),
        ("import nothing_of_this_name", 2, "ModuleNotFoundError"),
    ]:
        plugin.write_text(text)
        result = command("--plugin", plugin, "run", model, "--dim", "n=4", "--check")
        assert result.status == status
        assert printed in result.out + result.err


def test_a_transposed_constant_reaches_the_kernel_dense():
    @custom_operator("flat", inputs="w", outputs="y", types=lambda w: w.with_shape((4,)))
    def flat(op):
        op["y"][...] = op.readable_block("w", 0, 4)

    builder = planner.Builder()
    graph = builder.build({"y": flat(builder, builder.constant(X.reshape(2, 2).T))})
    assert Runtime(planner.compile(graph)).run({})["y"].tolist() == [1, 3, 2, 4]


def run_once(kernel, outputs="y", **options):
    def types(x):
        return [x] * len(outputs)

    register = custom_operator("test.Once", inputs="x", outputs=[*outputs], types=types, **options)
    builder = planner.Builder()
    results = register(kernel)(builder, builder.input("x", (4,)))
    graph = builder.build(list(results) if len(outputs) > 1 else [results])
    return Runtime(planner.compile(graph)).run({"x": X})


def test_a_kernel_must_write_its_output_and_not_return_or_replace_it():
    with pytest.raises(planner.BindingError, match="returned an array"):
        run_once(lambda op: op["x"] * 2)
    with pytest.raises(TypeError, match="item assignment"):
        run_once(lambda op: setitem(op.outputs, "y", op["x"] * 2))
    (y,) = run_once(lambda op: np.multiply(op["x"], 2, out=op["y"])).values()
    assert y.tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize("lent", [lambda op: op["x"], lambda op: op.scratch[:16]])
def test_the_arenas_own_bytes_are_not_adopted(lent):
    released = []

    def kernel(op):
        op.adopt("y", planner.Region.adopt(lent(op), release=lambda: released.append(1)), "f4", [4])

    with pytest.raises(planner.StorageError, match="Allocate a new buffer"):
        run_once(kernel, allocates=True, scratch_bytes=64)
    assert released == [1]


def test_one_buffer_is_released_once_whoever_is_said_to_own_it():
    released, memory = [], X.copy()

    def kernel(op):
        for name in "yz":
            region = planner.Region.adopt(memory, release=lambda: released.append(1), owner=name)
            op.adopt(name, region, "float32", (4,))

    with pytest.raises(planner.StorageError, match="one buffer for both"):
        run_once(kernel, "yz", allocates=True)
    assert released == [1]

"""Files, names, order and dimensions: what is read, and how the rest is refused."""

import mmap
import resource

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import planner
from ir.dims import symbol
from ir.errors import GraphError, InputError, LimitError, UnsupportedError
from tests.support.onnx_graphs import assert_like_peer, imported, parsed, run_planned
from tests.support.runs import command

WEIGHTS = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
X = np.float32([1, 2, 3, 4])


def linear():
    return parsed(
        "g (float[1,64] x) => (float y) { t = Transpose(w)  y = MatMul(x, t) }", w=WEIGHTS
    )


def owner(array):
    while not isinstance(array, mmap.mmap) and array is not None:
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array


def saved(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def with_external(model, location, **entries):
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    return model


def test_weights_are_views_of_the_file_unless_they_are_unaligned(tmp_path):
    mapped = 0
    for shift in range(4):
        model = linear()
        model.producer_name = "p" * (shift + 1)
        value = imported(saved(model, tmp_path)).nodes[0].operands[1].value
        np.testing.assert_array_equal(value, WEIGHTS.T)
        assert value.flags.aligned and value.flags.f_contiguous and not value.flags.writeable
        mapped += owner(value) is not None
    assert mapped == 1


def test_listed_and_sparse_constants(tmp_path):
    model = parsed("g (float[64,64] x) => (float y) { a = Add(x, w)  y = Add(a, s) }")
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, (64, 64), WEIGHTS))
    values, places = (
        numpy_helper.from_array(X, "s"),
        numpy_helper.from_array(np.int64([0, 5, 9, 63])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [64]))
    expected = 2 * WEIGHTS
    expected[:, [0, 5, 9, 63]] += X
    (y,) = run_planned(planner.compile(saved(model, tmp_path)), {"x": WEIGHTS})
    np.testing.assert_array_equal(y, expected)


def test_external_data_is_mapped(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "w.bin").write_bytes(bytes(8) + WEIGHTS.tobytes())
    path = saved(with_external(linear(), "data/w.bin", offset=8, length=WEIGHTS.nbytes), tmp_path)
    value = imported(path).nodes[0].operands[1].value
    np.testing.assert_array_equal(value, WEIGHTS.T)
    assert owner(value) is not None


@pytest.mark.parametrize("name", ["compile", "run"])
def test_no_command_replaces_a_models_data_file(tmp_path, name):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    path = saved(with_external(linear(), "w.bin"), tmp_path)
    result = command(name, str(path), "-o", str(tmp_path / "w.bin"))
    assert result.status == 2 and "would be lost" in result.err
    assert (tmp_path / "w.bin").read_bytes() == WEIGHTS.tobytes()


def test_unaligned_external_data_is_copied_once_and_not_on_each_run(tmp_path):
    model = parsed(
        """g (float[1,64] x, bool c) => (float y) {
            a = MatMul(x, w)
            y = If<
                then_branch = t () => (float p) { p = MatMul(a, w) },
                else_branch = e () => (float q) { q = Identity(a) }
            >(c)
        }""",
        w=WEIGHTS,
    )
    (tmp_path / "w.bin").write_bytes(bytes(1) + WEIGHTS.tobytes())
    plan = planner.compile(saved(with_external(model, "w.bin", offset=1), tmp_path))
    nodes = [node for graph in plan.memory.graph.walk() for node in graph.nodes]
    weights = [each.value for node in nodes for each in node.operands if each.is_constant]
    assert [each.flags.aligned for each in weights] == [True, True]


def test_gigabytes_of_external_weights_are_planned_without_being_read(tmp_path):
    side = 1 << 15
    model = parsed(
        f"g (float[1,{side}] x) => (float y) {{ a = Gemm<transB=1>(x, w)  y = Relu(a) }}", w=X
    )
    model.graph.initializer[0].dims[:] = [side, side]
    with (tmp_path / "w.bin").open("wb") as file:
        file.truncate(4 * side * side)
    path = saved(with_external(model, "w.bin"), tmp_path)
    planner.compile(linear())
    before = resource.getrusage(resource.RUSAGE_SELF)
    plan = planner.compile(path)
    after = resource.getrusage(resource.RUSAGE_SELF)
    assert plan.weight_bytes == 4 << 30 and plan.arena_bytes < 1 << 20
    assert after.ru_maxrss - before.ru_maxrss < 100_000


@pytest.mark.parametrize("way", ["parent", "absolute", "file link", "folder link"])
def test_external_data_cannot_leave_the_models_folder(tmp_path, way):
    outside, folder = tmp_path / "w.bin", tmp_path / "model"
    outside.write_bytes(WEIGHTS.tobytes())
    folder.mkdir()
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    places = {"parent": "../w.bin", "file link": "link.bin", "folder link": "up/w.bin"}
    path = saved(with_external(linear(), places.get(way, outside)), folder)
    with pytest.raises(InputError, match=r"constant w: .* stays in the model's folder"):
        imported(path)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("gone.bin", {}, "cannot read .*gone.bin"),
        ("w.bin", {"offset": 4}, "truncated"),
        ("w.bin", {"offset": -4}, "corrupt"),
        ("w.bin", {"length": 12}, "holds 12 raw bytes"),
        ("", {}, "not a file"),
        ("a\0b", {}, "not a usable path"),
    ],
)
def test_bad_external_data(tmp_path, location, entries, message):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    with pytest.raises(InputError, match=message):
        imported(saved(with_external(linear(), location, **entries), tmp_path))


def test_external_data_needs_a_path():
    with pytest.raises(InputError, match="Give the model's path"):
        imported(with_external(linear(), "w.bin"))


def test_every_truncation_is_refused(tmp_path):
    model = parsed("g (float[4] x) => (float y) { y = Add(x, w) }", w=X)
    del model.opset_import[1]
    for whole, step in ((model.SerializeToString(), 1), (linear().SerializeToString()[:-20], 997)):
        for length in range(0, len(whole), step):
            (tmp_path / "cut.onnx").write_bytes(whole[:length])
            with pytest.raises(InputError, match="download it again"):
                imported(tmp_path / "cut.onnx")


@pytest.mark.parametrize("content", [b"<html></html>", b"PK\x03\x04" + bytes(99), b"\xff" * 9999])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"m\.onnx is not"):
        imported(tmp_path / "m.onnx")


def test_names_are_kept_and_unsorted_nodes_are_sorted():
    model = parsed(
        """g (float[4] x) => (float y, float x) {
            [last] y = Add(b, a)
            [middle] b = Identity(a)
            [first] a = Softsign(x)
        }"""
    )
    graph = imported(model)
    found = [(node.name, node.origin, node.results[0].name) for node in graph.nodes]
    assert found == [("first", 2, "a"), ("middle", 1, "b"), ("last", 0, "y")]
    assert [each.name for each in graph.outputs] == ["y", "x"]


def test_constant_and_repeated_outputs():
    model = parsed("g (float[4] x) => (int64 s, float w, float v) { s = Shape(x) v = Neg(w) }", w=X)
    assert_like_peer(model, {"x": X})


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            "a = Add(x, c) b = Neg(a) c = Abs(b) y = Neg(c)",
            "cycle: Add a -> Neg b -> Abs c -> Add a",
        ),
        ("y = Add(x, y)", "cycle: Add y -> Add y"),
        ("y = Neg(ghost)", "node Neg y: nothing defines the tensor ghost"),
        ("a = Neg(x)", "nothing defines the tensor y"),
        ("y = Neg(x) y = Abs(x)", "y is defined twice"),
        ("x = Neg(w) y = Abs(x)", "x is defined twice"),
        ("y = Add(x)", "can't have 1 input"),
        ("y = Softmax<axis=3>(x)", "axis 3 is outside"),
        ("y = Softmax<axes=[0]>(x)", "has no attribute axes"),
        ("y = Softmax<axis=0.5>(x)", "axis must be INT"),
        ("y = Concat(x, x)", "lacks the attribute axis"),
        ("y = Not(x)", "input X can't be float32"),
        ("y = Add(x, w)", r"node Add y: .* don't broadcast"),
    ],
)
def test_malformed_graphs(nodes, message):
    with pytest.raises(GraphError, match=message):
        imported(parsed(f"g (float[4] x) => (float y) {{ {nodes} }}", w=X[:3]))


def test_every_unsupported_operator_is_listed():
    model = parsed(
        """g (float[4] x) => (float y) {
            a = RandomUniformLike(x)  b = RandomUniformLike(a)  c = local.Mystery(b)  y = local.F(c)
        }
        <domain: "local", opset_import: ["": 21]> F (p) => (q) { q = Multinomial(p) }"""
    )
    with pytest.raises(UnsupportedError) as raised:
        imported(model)
    assert str(raised.value).splitlines()[1:4] == [
        "  Multinomial (opset 21): 1 node(s), such as Multinomial q",
        "  RandomUniformLike (opset 21): 2 node(s), such as RandomUniformLike a",
        "  local.Mystery (opset 1): 1 node(s), such as Mystery c",
    ]


@pytest.mark.parametrize(("opset", "message"), [(6, r"Add \(opset 6\)"), (999, "Upgrade onnx")])
def test_opsets_out_of_range(opset, message):
    with pytest.raises(UnsupportedError, match=message):
        imported(parsed("g (float[4] x) => (float y) { y = Add(x, x) }", opset))


def test_functions_are_inlined_with_their_attributes():
    model = parsed(
        """g (float[4] x) => (float y) { a = local.Twice<slope=0.5>(x)  [outer] y = local.Twice(a) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice <slope: float = 0.25> (x) => (y) {
            a = local.Once<k: float = @slope>(x)  y = local.Once<k: float = @slope>(a)
        }
        <domain: "local", opset_import: ["": 21]>
        Once <k> (x) => (y) { y = LeakyRelu<alpha: float = @k>(x) }"""
    )
    (y,) = run_planned(planner.compile(model), {"x": -X})
    np.testing.assert_array_equal(y, -X / 64)
    names = [node.results[0].name for node in imported(model).nodes]
    assert names == ["a/a", "a", "outer/a", "y"]


@pytest.mark.parametrize("callee", [lambda level: 0, lambda level: level + 1])
def test_functions_that_never_end_or_explode_are_refused(callee):
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = [
        f"{header} F{n} (x) => (y) {{ a = local.F{callee(n)}(x)  y = local.F{callee(n)}(a) }}"
        for n in range(28)
    ]
    last = f"{header} F28 (x) => (y) {{ y = Neg(x) }}"
    model = parsed("g (float[4] x) => (float y) { y = local.F0(x) }" + "".join(functions) + last)
    with pytest.raises(LimitError):
        imported(model)


OPEN = 'g (float[batch,?] x, float[batch,past,"past + 1"] k) => (float x) {}'


def test_open_dimensions_are_named_with_their_flags():
    with pytest.raises(InputError) as raised:
        imported(parsed(OPEN), batch=1)
    assert "x_dim1 (axis 1 of x), past (axis 1 of k)" in str(raised.value)
    assert "--dim x_dim1=N --dim past=N," in str(raised.value)


def test_a_mistyped_dimension_lists_the_real_ones():
    with pytest.raises(InputError, match=r"Did you mean batch\? It has: batch, x_dim1, past"):
        imported(parsed(OPEN), bacth=1)


def test_only_a_model_with_a_loop_has_iterations():
    model = parsed(
        """g (int64 n, float[4] x) => (float y) {
            y = Loop(n, , x) <body = b (int64 i, bool go, float[4] a) => (bool on, float[4] c) {
                on = Identity(go)  c = Neg(a)
            }>
        }"""
    )
    assert imported(model, iterations=9).outputs[0].type.shape == (4,)
    with pytest.raises(InputError, match="no dimension named iterations"):
        imported(linear(), iterations=9)


def test_dimensions_are_fixed_bounded_or_derived():
    past = symbol("past", 0, 9)
    graph = imported(parsed(OPEN), batch=2, x_dim1=3, past=past)
    assert [each.type.shape for each in graph.inputs] == [(2, 3), (2, past, past + 1)]


def test_the_callers_model_is_left_alone():
    model = linear()
    imported(model)
    assert model == linear()

import contextlib
import random

import ml_dtypes
import numpy as np
import pytest

import planner
from ir.fields import field_annotations
from ir.ops import op_classes
from ir.text import format_graph, parse_graph
from planner.frontends import read_model
from planner.targets.numpy.evaluate import evaluate
from tests.support.mutations import ROUNDS, mutated_text
from tests.support.needs import ROOT
from tests.support.random_graphs import random_model

SAMPLE = (ROOT / "tests/fixtures/format1.graph").read_text(encoding="utf-8")


def test_text_round_trips():
    assert format_graph(parse_graph(SAMPLE)) == SAMPLE


def test_imported_graphs_round_trip_and_compute_the_same():
    for seed in range(25):
        model, feeds = random_model(seed)
        imported = read_model(model, {}, evaluate).graph
        text = format_graph(imported)
        assert format_graph(parse_graph(text)) == text
        first, second = (planner.compile(each) for each in (imported, parse_graph(text)))
        expected = planner.Runtime(first).run(feeds)
        for name, value in planner.Runtime(second).run(feeds).items():
            np.testing.assert_allclose(value, expected[name], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "value",
    [
        np.array([0.1, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4e38], np.float32),
        np.array([2**63 - 1, -(2**63)], np.int64),
        np.array([2**64 - 1], np.uint64),
        np.array([True, False]),
        np.array([0.1, 300], ml_dtypes.bfloat16),
        np.array([1, -8, 7], ml_dtypes.int4),
        np.array([1 + 2j], np.complex64),
        np.array(['a "quoted"\nline', "日本語"], object),
        np.arange(200, dtype=np.float16).reshape(10, 20).T,
        np.broadcast_to(np.float32(3), (1000, 1000)),
        np.zeros((0, 3), np.float32),
        np.float64(0.1),
    ],
    ids=lambda value: f"{value.dtype}{value.shape}",
)
def test_constants_keep_every_bit(value):
    b = planner.Builder()
    constant = b.constant(value, "string" if value.dtype == object else None)
    (parsed,) = parse_graph(format_graph(b.build(constant))).outputs
    assert parsed.type == constant.type
    if value.dtype == object:
        assert parsed.value.tolist() == value.tolist()
    else:
        assert parsed.value.tobytes() == constant.value.tobytes()


@pytest.mark.parametrize(
    "name", ["return", "a b", 'say "hi"', "#1", "line\nbreak", "名前", "1", ""]
)
def test_any_name_survives(name):
    b = planner.Builder(name)
    parsed = parse_graph(format_graph(b.build(b.input(name, (planner.bounded_dim(name, 1, 2),)))))
    assert (parsed.name, parsed.inputs[0].name) == (name, name)


def test_every_operators_fields_have_annotations_that_resolve():
    for op in op_classes().values():
        assert "class" not in field_annotations(op)


@pytest.mark.parametrize("newline", ["\r\n", "\r", "\n\n  # a comment\n"])
def test_line_ends_and_a_byte_order_mark_make_no_difference(newline):
    assert format_graph(parse_graph("\ufeff" + SAMPLE.replace("\n", newline))) == SAMPLE


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Nope(x)", "line 2: there is no operator Nope"),
        ("café = Neg(x)", "line 2: .* found 'é'. Put a name with such letters in double quotes"),
        ("y = Neg(z)", "line 2: z is not defined above"),
        ("y = Neg(y)", "line 2: y is not defined above"),
        ("x = Neg(x)", "line 2: x is defined twice"),
        ("y = Concat(x)", "line 2: Concat needs axis"),
        ("y = Concat(x, axes=0)", "Concat has no field axes. Its fields are: axis"),
        ('y = Concat(x, axis="0")', "axis of Concat: expected int"),
        ("y: float32[5] = Neg(x)", r"declared to give \(float32\[5\]\)"),
        ("y = Neg(x", r"line 3: expected ',' or '\)'"),
        ("constant y: int8[2] = [1, 200]", "line 2: a value is not a int8"),
        ("constant y: int8[3] = [1, 2]", "takes one value or 3, not 2"),
        ("y = Reshape(x, shape=[$n])", "dimension n is not declared"),
        (f"y = Reshape(x, shape={'[' * 500})", "nesting of brackets"),
    ],
)
def test_an_error_names_the_line_and_the_cause(body, message):
    with pytest.raises(planner.InputError, match=message):
        parse_graph(f"graph main(x: float32[4]) {{\n{body}\nreturn y\n}}")


def test_a_dimension_with_no_value_names_its_flag():
    text = "dim n graph main(x: float32[$n]) { return x }"
    with pytest.raises(planner.InputError, match="--dim n=N"):
        parse_graph(text)
    assert parse_graph(text, {"n": 3}).inputs[0].type.shape == (3,)


def test_a_later_format_is_refused():
    with pytest.raises(planner.InputError, match="Upgrade"):
        parse_graph(SAMPLE.replace("format 1", "format 2"))


def test_fuzzed_text_is_refused_or_planned():
    rng, planned = random.Random(0), 0
    texts = [
        SAMPLE,
        *(format_graph(read_model(random_model(s)[0], {}, evaluate).graph) for s in range(8)),
    ]
    for _ in range(1000 * ROUNDS):
        text = mutated_text(rng.choice([SAMPLE, rng.choice(texts)]), rng)
        with contextlib.suppress(planner.InputError):
            planner.compile(parse_graph(text))
            planned += 1
    assert planned > 20

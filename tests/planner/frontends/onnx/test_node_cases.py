"""ONNX's conformance cases: each passes or is refused, and none is wrong or crashes."""

import onnx
import pytest

import planner
from benchmarks.conformance import node_cases, outcomes, outcomes_in_c
from benchmarks.operator_table import INEXACT_IN_C, PAGE
from planner.frontends.onnx.registry import built_in_converters
from tests.support.needs import need_program

LEAST_SHARE = 0.93
LEAST_SHARE_IN_C = 0.78


@pytest.mark.slow
def test_cases_pass_or_are_refused_as_the_docs_say():
    passed, faults = outcomes(node_cases())
    assert faults == {}
    assert len(passed) >= LEAST_SHARE * len(node_cases())
    written = PAGE.read_text(encoding="utf-8")
    assert [name for _, name in built_in_converters() if name not in written] == []
    # Each release of onnx has its own cases, and the page says which it counted.
    if f"onnx {onnx.__version__}," in written:
        claim = f"**{len(passed):,} of its {len(node_cases()):,} node cases pass**"
        assert claim in written, "run `python -m benchmarks.operator_table`"


@pytest.mark.slow
def test_cases_pass_in_c_or_are_refused():
    need_program("cc")
    passed, faults = outcomes_in_c(node_cases())
    assert {name: faults[name] for name in faults.keys() - INEXACT_IN_C} == {}
    assert len(passed) >= LEAST_SHARE_IN_C * len(node_cases())


def test_cases_are_also_right_when_folded():
    cases = node_cases()[::3]
    passed, faults = outcomes(cases, lambda graph: {each.name for each in graph.input})
    assert faults == {}
    assert len(passed) >= 0.9 * len(cases)


def test_a_shape_that_is_fed_is_refused_by_name():
    (case,) = (each for each in node_cases() if each.name == "test_reshape_one_dim")
    with pytest.raises(planner.PlannerError, match="Reshape reshaped: its input shape is known"):
        planner.compile(case.model)

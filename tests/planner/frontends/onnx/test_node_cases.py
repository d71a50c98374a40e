"""ONNX's conformance cases: each passes or is refused, and none is wrong or crashes."""

import pytest

import planner
from ir.errors import UnsupportedError
from tests.support.onnx_cases import node_cases, run_case, shape_inputs

LEAST_PASSING = 1400


def outcomes(cases, frozen_inputs):
    """The names of those that pass, and the errors of those that are neither right nor refused."""
    passed, faults = [], {}
    for case in cases:
        try:
            run_case(case, frozen_inputs(case.model.graph))
            passed.append(case.name)
        except UnsupportedError:
            pass
        except Exception as error:
            faults[case.name] = repr(error)[:300]
    return passed, faults


def test_cases_pass_or_are_refused():
    passed, faults = outcomes(node_cases(), shape_inputs)
    print(f"{len(passed)} of {len(node_cases())} cases pass")
    assert faults == {}
    assert len(passed) >= LEAST_PASSING


def test_cases_are_also_right_when_folded():
    cases = node_cases()[::3]
    passed, faults = outcomes(cases, lambda graph: {each.name for each in graph.input})
    assert faults == {}
    assert len(passed) >= LEAST_PASSING // 3


def test_a_shape_that_is_fed_is_refused_by_name():
    (case,) = (each for each in node_cases() if each.name == "test_reshape_one_dim")
    with pytest.raises(
        planner.PlannerError, match="Reshape reshaped: its input shape is known only"
    ):
        planner.compile(case.model)

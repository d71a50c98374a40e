import gc

import pytest

import planner
from tests.support.graphs import graph


def test_the_collector_is_left_as_it_was_found():
    before, source = gc.get_threshold(), graph("x: float32[4]", "y = Neg(x)  return y")
    planner.compile(source)
    with pytest.raises(planner.PlannerError, match="doesn't fit"):
        planner.compile(source, budget=1)
    assert gc.get_threshold() == before

import pytest

import planner
from tests.support.graphs import graph


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": ["c"]}, "Give its name"),
        ({"budget": True}, "Give bytes"),
        ({"progress": True}, "Give a function"),
        ({"state": {"x": ["y"]}}, "the name of one output"),
        ({"io": 1}, "'arena' or 'caller'"),
    ],
)
def test_an_option_of_the_wrong_type(options, message):
    with pytest.raises(planner.PlannerError, match=message):
        planner.compile(graph("x: float32[4]", "y = Neg(x)  return y"), **options)

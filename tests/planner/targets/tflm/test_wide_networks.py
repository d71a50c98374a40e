"""Random wide networks, tiled. `WIDE_NETWORKS` says how many; `make fuzz` runs 2,000."""

import os
import random

import numpy as np
import pytest

import planner
from tests.support.c_programs import Exported
from tests.support.tflm import (
    assert_identical,
    compile_bytes,
    promised_bytes,
    random_inputs,
    reported_sizes,
    run_tflm,
)
from tests.support.tflm_models import wide_network

SEEDS = range(int(os.environ.get("WIDE_NETWORKS", "36")))

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", SEEDS)
def test_an_export_runs_in_exactly_the_promised_arena(seed, tmp_path, capfd):
    data, rng = wide_network(seed), random.Random(seed)
    target, runs = rng.choice(["tflm", "tflm-reference"]), random_inputs(data)
    expected = run_tflm(data, runs)

    def check(budget):
        plan = compile_bytes(data, tmp_path, target=target, budget=budget)
        done = planner.export(plan, tmp_path / "planned.tflite", measure=False)
        before, after = done.figures["before"], done.figures["after"]
        assert_identical(run_tflm(done.files[0], runs, promised_bytes(plan)), expected)
        assert reported_sizes(done.files[0], capfd) == (plan.arena_bytes, after["tail_bytes"])
        untouched = before["head_bytes"] + before["tail_bytes"]
        assert after["head_bytes"] == plan.arena_bytes <= untouched - after["tail_bytes"]
        return promised_bytes(plan), untouched

    least, untouched = check("min")
    if seed % 3 == 0:
        budget = rng.choice([least, rng.randint(least, max(least, untouched))])
        assert check(budget)[0] <= budget


@pytest.mark.parametrize("seed", SEEDS)
def test_as_c_under_the_sanitizers(seed, tmp_path):
    data = wide_network(seed)
    runs, plan = random_inputs(data), compile_bytes(data, tmp_path, target="c", budget="min")
    ((found,),), ((expected,),) = Exported(plan).run(runs, "portable"), run_tflm(data, runs)
    # Floats are summed in another order.
    tolerance = 1e-4 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def test_most_of_them_are_really_tiled(tmp_path):
    plans = (
        compile_bytes(wide_network(s), tmp_path, target="tflm", budget="min") for s in range(12)
    )
    assert sum(plan.memory.tiling is not None for plan in plans) >= 8

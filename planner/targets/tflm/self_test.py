"""A header with seeded inputs and their right outputs, to try a model on its device."""

from collections.abc import Sequence

import numpy as np

from planner.targets.c.syntax import array_definition, commented, float_literal
from planner.targets.shared.self_test import SeededRun

_USE = """\
/* After AllocateTensors, for each run in turn: copy in each input, Invoke, and compare each output.
 * No element may differ by more than the output's tolerance. */
#pragma once

#include <math.h>
#include <stdint.h>
"""


def self_test_header(name: str, runs: Sequence[SeededRun]) -> str:
    lines = [_USE, f"#define {name.upper()}_TEST_RUNS {len(runs)}"]
    for index, output in enumerate(runs[0].outputs):
        tolerance = float_literal(max(run.tolerances[output] for run in runs))
        lines.append(f"#define {name.upper()}_TEST_OUTPUT_{index}_TOLERANCE {tolerance}")
    for role, each_run in (
        ("input", [r.inputs for r in runs]),
        ("output", [r.outputs for r in runs]),
    ):
        for index, tensor in enumerate(each_run[0]):
            rows = np.stack([each[tensor].ravel() for each in each_run])
            lines += ["", f"/* {commented(tensor)}, with a row for each run */"]
            lines.append(array_definition(f"{name}_test_{role}_{index}", rows).rstrip())
    return "\n".join([*lines, ""])

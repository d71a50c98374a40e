"""Making an export's self-test on the numpy kernels, which share no code with the exported C."""

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Graph
from ir.ops.views import Reshape, Transpose
from planner.api.plan import Plan
from planner.runtime.check.feeds import seeded_feeds, successive_feeds
from planner.runtime.execute.dims import successive_dims
from planner.runtime.execute.runtime import Runtime
from planner.runtime.runnable import planned_for_numpy
from planner.targets.shared.self_test import SeededRun

_FLOAT_SHARE = 1e-3
"""Of an output's largest value. Sums in another order differ by about a thousandth of this."""
_ROUNDED_SHARE = 0.05
"""Where a computed float is rounded to a narrow type, its last bit can move a whole step."""


def self_test_runs(plan: Plan, period: int | None = None) -> list[SeededRun]:
    """With a period, each input repeats that many elements, and so takes little flash."""
    try:
        runtime = Runtime(plan := planned_for_numpy(plan, io="arena"))
    except UnsupportedError as error:
        raise UnsupportedError(f"--self-test needs the right outputs, but {error}") from None
    runs = successive_feeds(plan, seeded_feeds(plan))
    if period:
        runs = [{n: np.resize(x.ravel()[:period], x.shape) for n, x in r.items()} for r in runs]
    graph, found = plan.memory.graph, []
    is_rounded = _rounds_computed_floats(graph)
    for dims, feeds in zip(successive_dims(graph, runs), runs, strict=True):
        outputs = runtime.run(feeds)
        tolerances = {
            each.name: _tolerance(outputs[each.name], is_rounded, bool(each.type.quantisation))
            for each in graph.outputs
        }
        found.append(SeededRun(dims, feeds, outputs, tolerances))
    return found


def _rounds_computed_floats(graph: Graph) -> bool:
    return any(
        result.type.itemsize < 4
        and result.type.dtype is not DType.BOOL
        and operand.type.dtype.is_float
        and (producer := each.producer(operand))
        and not isinstance(producer.op, Reshape | Transpose)
        for each in graph.walk()
        for node in each.nodes
        for result in node.results
        for operand in node.operands
    )


def _tolerance(right: Array, is_rounded: bool, is_quantised: bool) -> float:
    is_float = DType.of(right.dtype).is_float
    if not is_float and not (is_rounded and is_quantised):
        return 0
    sizes = np.abs(right.astype(np.float64))
    largest = float(sizes.max(where=np.isfinite(sizes), initial=0))
    tolerance = largest * (_ROUNDED_SHARE if is_rounded else _FLOAT_SHARE)
    return tolerance if is_float else max(int(tolerance), 1)

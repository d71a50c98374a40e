"""Running a plan as firmware on its emulated CPU, beside the numpy target."""

from collections.abc import Mapping
from dataclasses import dataclass

from ir.dtypes import Array
from ir.errors import UnsupportedError, VerificationError
from passes.settings import Progress, silent
from planner.api.plan import Plan
from planner.runtime.check.compare import difference
from planner.runtime.check.feeds import successive_feeds
from planner.runtime.execute.dims import successive_dims
from planner.runtime.execute.runtime import Runtime
from planner.runtime.runnable import planned_for_numpy
from planner.targets import cpu_of
from planner.targets.c.firmware.emulator import Emulator
from planner.targets.c.firmware.measure import Measurement, measure
from planner.targets.c.target import CTarget


@dataclass(frozen=True)
class BoardRun:
    measured: Measurement
    flags: str
    """The compiler's."""
    largest_error: float
    """Among the floats, relative to each tensor's largest value."""


def run_on_board(
    plan: Plan,
    feeds: Mapping[str, Array],
    flags: str = "",
    report: Progress = silent,
) -> BoardRun:
    """Raises `VerificationError` unless the results agree. A model with state is run several times.

    The flags are the compiler's, after the CPU's own and `-O2`.
    """
    cpu = cpu_of(plan.options)
    if cpu is None or plan.target != "c":
        raise UnsupportedError("only C runs on an emulated board. Give --target c and --cpu NAME.")
    emulator = Emulator.find(cpu, flags)
    runs = successive_feeds(plan, feeds)
    report("running on numpy")
    reference, expected = Runtime(planned_for_numpy(plan, io="arena")), []
    for each in runs:
        outputs = reference.run(each)
        expected.append(outputs | {t.name: reference.read(t.name) for t in plan.memory.graph.kept})
    report(f"building and running firmware for the {cpu.name}")
    CTarget(cpu).prove(plan.memory)
    dims = successive_dims(plan.memory.graph, runs)
    measured, largest = measure(plan.memory, emulator, runs, dims), 0.0
    for run, (found, wanted) in enumerate(zip(measured.results, expected, strict=True)):
        for name, actual in found.items():
            error, problem = difference(actual, wanted[name])
            largest = max(largest, error)
            if problem:
                when = f" in run {run + 1}" if len(runs) > 1 else ""
                raise VerificationError(
                    f"the emulated {cpu.name} gives a wrong {name}{when}: {problem} as on numpy. "
                    "Find the step with --check, and leave -ffast-math out of any --cflags."
                )
    return BoardRun(measured, emulator.flags, largest)

"""The estimates of instructions, stack and flash, against what the emulators measure."""

import json

import pytest

import planner
from planner.runtime.check.board import run_on_board
from planner.targets.c.cost.estimate import estimate, step_instructions
from planner.targets.shared.cpus import CPUS
from tests.planner.targets.c import test_kernels as kernels
from tests.support.boards import BOARDS, need_emulator
from tests.support.runs import command
from tests.support.runtime_cases import chain
from tests.support.tflm import model_path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cpu", "budget"),
    [
        *(("kws", cpu, "min") for cpu in BOARDS if CPUS[cpu].like in ("", cpu)),
        ("vww", "cortex-m7", None),
        ("resnet", "cortex-m85", None),
        ("resnet", "aarch64", "min"),  # Its loops have no room for the scratch that they want.
    ],
)
def test_estimates_are_close(name, cpu, budget):
    """After a change to a kernel, `python -m benchmarks.fit_rates` makes this pass again."""
    need_emulator(cpu)
    plan = planner.compile(model_path(name), target="c", cpu=cpu, budget=budget)
    guess = estimate(plan.memory, CPUS[cpu])
    found = run_on_board(plan, planner.seeded_feeds(plan)).measured
    assert guess.instructions == pytest.approx(found.instructions, rel=0.15)
    assert guess.stack_bytes == pytest.approx(found.stack_bytes, rel=0.1)
    assert guess.flash_bytes == pytest.approx(found.flash_bytes, rel=0.1)
    assert found.stack_bytes < 1536 or not CPUS[cpu].is_microcontroller


@pytest.mark.slow
@pytest.mark.parametrize("family", kernels.FAMILIES)
def test_every_kernel_has_a_cost(family):
    cases = kernels.Cases()
    family(cases)
    for node in {id(trial.node): trial.node for trial in cases.trials}.values():
        for cpu in ("cortex-m4", "aarch64"):
            assert 0 <= step_instructions(node, CPUS[cpu]) < 1e9


def test_tiling_is_costed_for_the_cpu():
    """A call's set-up weighs more beside Helium's products than beside an M0's."""
    slow, fast = (
        planner.compile(model_path("kws"), target="c", cpu=cpu, budget=5000).memory.tiling
        for cpu in ("cortex-m0plus", "cortex-m55")
    )
    assert 1 <= slow.estimated_slowdown < fast.estimated_slowdown < 1.3


def test_the_summary_gives_the_whole_cost():
    given = ["compile", str(model_path("svdf_kw")), "--target", "c", "--cpu", "cortex-m33"]
    figures = json.loads(command(*given, "--io", "caller", "--json").out)
    cost, plan = figures["estimated"], planner.compile(model_path("svdf_kw"))
    ends = sum(each.nbytes for each in (*plan.inputs.values(), *plan.outputs.values()))
    held = figures["arena_bytes"] + figures["state_bytes"] + ends
    assert cost["ram_bytes"] == held + cost["stack_bytes"] > held
    assert cost["flash_bytes"] > figures["weight_bytes"] and cost["instructions"] > 10_000
    printed = command(*given).out
    assert f"state {figures['state_bytes']:,} + stack" in printed and "instructions" in printed


def test_without_a_cpu_nothing_is_estimated(tmp_path):
    chain().save(tmp_path / "chain.plan")
    result = command("compile", str(tmp_path / "chain.plan"), "--target", "c", "--json")
    assert "estimated" not in json.loads(result.out)

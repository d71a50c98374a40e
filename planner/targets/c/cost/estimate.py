"""Instructions for a step or a plan, and the stack and flash of its firmware."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ir.dtypes import DType
from ir.graph import Node, Tensor
from ir.ops.tiled import Tiled
from passes.loops import Turn, loop_calls
from passes.plan import MemoryPlan, Role, Step
from passes.target import TilingCosts
from planner.targets.c.cost.work import Work, work_of
from planner.targets.c.kernel import Bound, Call, Entry, Stage, Value, kernel_for
from planner.targets.c.operands import AddressSpace, Constant, Operand, array_operand
from planner.targets.c.program import delivery_stages, reset_stages, run_stages
from planner.targets.c.weights import Weights
from planner.targets.shared.cpus import Cpu

_WORD_BYTES = 4
_OTHER = "other"


@dataclass(frozen=True)
class FirmwareCost:
    """For GCC at `-O2`, and the firmware that `planner run` builds."""

    instructions: int | None
    """None if the count depends on the inputs."""
    stack_bytes: int
    flash_bytes: int


def estimate(memory: MemoryPlan, cpu: Cpu) -> FirmwareCost:
    stages = list(run_stages(memory, cpu))
    calls = list(_calls([*stages, *delivery_stages(memory), *reset_stages(memory)]))
    kernels = {call.kernel: _rates(call, cpu) for call in calls}
    loops = [node.op for node in memory.graph.nodes if isinstance(node.op, Tiled)]
    runner = cpu.rates["loop" if loops else "firmware"]
    looped = sum(len(op.body.nodes) for op in loops)
    code = runner["flash"] + looped * runner.get("flash for each step", 0)
    for rates in kernels.values():
        code += rates["flash"] - sum(rates.get(f"flash shared with {name}", 0) for name in kernels)
    return FirmwareCost(
        _instructions(memory, stages, cpu),
        round(runner["stack"] + max((each["stack"] for each in kernels.values()), default=0)),
        round(code + data_bytes(calls)),
    )


def data_bytes(calls: Iterable[Call]) -> int:
    """Of their constants, their distinct descriptors, and their rows in a table."""
    weights, descriptors, words = Weights(), {}, 0
    for call in calls:
        descriptors[call.kernel, repr(call.fields)] = _numbers(call.fields)
        words += 1 + len(call.tensors)
        for tensor in call.tensors:
            if tensor and isinstance(tensor.base, Constant):
                weights.member(tensor.base)
    return weights.nbytes + _WORD_BYTES * (words + sum(descriptors.values()))


def step_instructions(node: Node, cpu: Cpu, room: int | None = None) -> float:
    """For a node with no sub-graph, on dense tensors, with `room` of scratch or all it wants."""
    return _cost(dense_calls(node, cpu, room), node, cpu)


def dense_calls(node: Node, cpu: Cpu, room: int | None = None) -> list[Call]:
    """With all its operands at the start of the arena, and its results at that of the state."""

    def placed(tensor: Tensor, role: Role) -> Operand:
        if tensor.value is not None:
            return array_operand(tensor.name, tensor.value)
        return Operand.dense(AddressSpace(role), tensor.type.dtype, tensor.type.static_shape)

    if not any(result.type.nbytes for result in node.results):
        return []
    kernel = kernel_for(node, cpu)
    wanted = kernel.contract.wanted_scratch_bytes
    nbytes = max(kernel.contract.scratch_bytes, wanted if room is None else room)
    bound = Bound(
        [placed(tensor, Role.ARENA) for tensor in node.operands],
        [placed(tensor, Role.STATE) for tensor in node.results],
        Operand.dense(AddressSpace(Role.STATE), DType.UINT8, (nbytes,)) if nbytes else None,
    )
    return list(_calls(kernel.calls(bound)))


def tiling_costs(cpu: Cpu) -> TilingCosts:
    """In instructions."""
    loop, copy = cpu.rates["loop"], cpu.rates["copy"]
    step = loop["pieces"] + copy["calls"]
    return TilingCosts(
        per_multiply_accumulate=cpu.rates[_OTHER]["products"],
        per_byte=copy["dense values"] / 2,
        per_step=step,
        turn_steps=(loop["checks"] + cpu.rates["turn"]["calls"]) / step,
    )


def loop_work(op: Tiled, step: Step, memory: MemoryPlan, cpu: Cpu) -> tuple[float, Work]:
    """The instructions of a loop's kernels, and the work of the loop itself."""
    (plan,) = step.bodies
    total, pieces, calls = 0.0, 0, loop_calls(op, plan)
    for call in calls:
        if isinstance(call, Turn):
            total += call.count * _priced({"calls": 1, "bytes": call.nbytes}, cpu.rates["turn"])
            continue
        pieces += call.pace.count
        room = max(memory.scratch_bytes(step), plan.scratch_bytes(plan.steps[call.step]))
        for run in call.runs:
            total += (run.stop - run.first) * step_instructions(call.node(run.first), cpu, room)
    return total, {"pieces": pieces, "checks": op.trips * len(calls), "trips": op.trips}


def _instructions(memory: MemoryPlan, stages: list[Stage], cpu: Cpu) -> int | None:
    total = 0.0
    for node, step, stage in zip(memory.graph.nodes, memory.steps, stages, strict=True):
        if memory.dims or (step.bodies and not isinstance(node.op, Tiled)):
            return None
        if isinstance(node.op, Tiled):
            kernels, work = loop_work(node.op, step, memory, cpu)
            total += kernels + _priced(work, cpu.rates["loop"])
        else:
            total += _cost(list(_calls(stage.calls)), node, cpu)
    return round(total)


def _cost(calls: list[Call], node: Node, cpu: Cpu) -> float:
    return sum(_priced(work_of(call, node, cpu), _rates(call, cpu)) for call in calls)


def _priced(work: Work, rates: Mapping[str, float]) -> float:
    return sum(count * rates.get(term, 0) for term, count in work.items())


def _rates(call: Call, cpu: Cpu) -> Mapping[str, float]:
    """A kernel that was never measured is taken for a copy if it only knows its elements' size."""
    like = "copy" if "element_bytes" in call.fields else _OTHER
    return cpu.rates.get(call.kernel.partition("_with_")[0]) or cpu.rates[like]


def _calls(entries: Iterable[Entry]) -> Iterator[Call]:
    for entry in entries:
        if isinstance(entry, Stage):
            yield from _calls(entry.calls)
        elif isinstance(entry, Call):
            yield entry


def _numbers(value: Value) -> int:
    if isinstance(value, Mapping):
        return sum(map(_numbers, value.values()))
    return sum(map(_numbers, value)) if isinstance(value, list | tuple) else 1

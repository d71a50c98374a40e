"""From a memory plan to the kernel calls that run it. Every address is the plan's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ir.dtypes import DType
from ir.errors import UnsupportedError, VerificationError
from ir.graph import Tensor
from ir.layout import Layout
from passes.plan import MemoryPlan, Space
from planner.targets.c.kernel import Bound, Stage, kernel_for
from planner.targets.c.kernels.walks import copy_calls
from planner.targets.c.operands import Memory, Operand, array_operand, table
from planner.targets.shared.cpus import Cpu

Places = Mapping[Memory, Operand]
"""Where a sub-graph's arena, inputs and outputs are in the memory of the whole model."""


def run_stages(
    memory: MemoryPlan, cpu: Cpu | None = None, places: Places | None = None
) -> Iterator[Stage]:
    """One for each step."""
    if memory.dims:
        names = ", ".join(each.name for each in memory.dims)
        raise UnsupportedError(f"C code needs fixed shapes. Fix {names} with --dim NAME=N.")

    def placed(operand: Operand) -> Operand:
        if not places or not isinstance(operand.base, Memory) or operand.base not in places:
            return operand
        outer = places[operand.base]
        return replace(
            operand, base=outer.base, byte_offset=outer.byte_offset + operand.byte_offset
        )

    for index, (node, step) in enumerate(zip(memory.graph.nodes, memory.steps, strict=True)):
        label = f"{index}: {node.label}"
        if step.skipped or not any(result.type.nbytes for result in node.results):
            yield Stage(label, [])
            continue
        kernel = kernel_for(node, cpu)
        # The verifier bounds a scratch from below only by what the contract asks for.
        uses_scratch = kernel.contract.scratch_bytes or kernel.contract.wanted_scratch_bytes
        scratch = _bytes_of(memory, step.scratch if uses_scratch else None)
        arena = _bytes_of(memory, step.body_arena)
        bound = Bound(
            [placed(operand_of(memory, tensor)) for tensor in node.operands],
            [placed(operand_of(memory, tensor)) for tensor in node.results],
            scratch and placed(scratch),
            [partial(_body_stages, body, cpu, arena and placed(arena)) for body in step.bodies],
        )
        yield Stage(label, list(kernel.calls(bound)))


def _body_stages(
    body: MemoryPlan,
    cpu: Cpu | None,
    arena: Operand | None,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
) -> Iterator[Stage]:
    places = {Memory(Space.ARENA): arena} if arena else {}
    for space, operands in ((Space.INPUT, inputs), (Space.OUTPUT, outputs)):
        places |= {Memory(space, index): each.whole() for index, each in enumerate(operands)}
    return run_stages(body, cpu, places)


def delivery_stages(memory: MemoryPlan) -> Iterator[Stage]:
    """The plan leaves a caller's output unwritten if it is an input or repeats another output."""
    for index, tensor in enumerate(memory.graph.outputs if memory.boundary.caller_outputs else ()):
        source = operand_of(memory, tensor)
        output = Operand.dense(Memory(Space.OUTPUT, index), source.dtype, source.shape)
        yield Stage(f"output {tensor.name}", list(copy_calls(source, output)))


def reset_stages(memory: MemoryPlan) -> Iterator[Stage]:
    for state in memory.graph.states:
        initial, value = operand_of(memory, state.initial), state.initial.value
        assert value is not None
        if value.size and value.tobytes() == value.flat[0].tobytes() * value.size:
            initial = table(state.initial.name, value.flat[:1].tolist(), initial.dtype)
        yield Stage(
            state.current.name, list(copy_calls(initial, operand_of(memory, state.current)))
        )


def operand_of(memory: MemoryPlan, tensor: Tensor) -> Operand:
    dtype = tensor.type.dtype
    if dtype.is_packed or dtype.is_object:
        raise UnsupportedError(f"C code can't hold {tensor.name}, of {dtype}. Use --target numpy.")
    if tensor.value is not None:
        return array_operand(tensor.name, tensor.value)
    buffer, shape = memory.buffer_of(tensor), tensor.type.static_shape
    is_callers = buffer.space in (Space.INPUT, Space.OUTPUT)
    whole = Operand.dense(Memory(buffer.space, buffer.offset if is_callers else 0), dtype, shape)
    if whole.is_empty:
        return whole
    layout = Layout(memory.address(tensor), memory.views[tensor.name].byte_strides)
    return _checked(memory, tensor.name, whole.at(shape, layout))


def _bytes_of(memory: MemoryPlan, index: int | None) -> Operand | None:
    if index is None:
        return None
    buffer = memory.buffers[index]
    scratch = Operand.dense(Memory(Space.ARENA), DType.UINT8, (buffer.nbytes,), buffer.offset)
    return _checked(memory, buffer.name, scratch) if buffer.nbytes else None


def _checked(memory: MemoryPlan, name: str, operand: Operand) -> Operand:
    """The verifier has proved this already, but nothing would check it once it is C."""
    assert isinstance(operand.base, Memory)
    first, stop = (operand.byte_offset + end * operand.itemsize for end in operand.span)
    if first < 0 or stop > _size(memory, operand.base) or first % operand.itemsize:
        raise VerificationError(
            f"{name} is misaligned, or reaches outside the {operand.base.space}. "
            "Compile the model again."
        )
    return operand


def _size(memory: MemoryPlan, base: Memory) -> int:
    if base.space in (Space.INPUT, Space.OUTPUT):
        tensors = memory.graph.inputs if base.space is Space.INPUT else memory.graph.outputs
        return tensors[base.index].type.nbytes if 0 <= base.index < len(tensors) else 0
    return {Space.ARENA: memory.arena_bytes, Space.STATE: memory.state_bytes}.get(base.space, 0)

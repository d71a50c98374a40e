"""From a memory plan to the kernel calls that run it. Every address is the plan's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ir.cases import Case, CaseSplit, Outcome, by_cases, dim_of
from ir.dims import minimum
from ir.dtypes import DType
from ir.errors import UnsupportedError, VerificationError
from ir.graph import Tensor
from ir.layout import Layout
from ir.ops.cache import caches_of
from ir.ops.chunked import Chunked
from ir.ops.tiled import Tiled
from ir.rewrite import specialise_node
from passes.plan import MemoryPlan, Role
from planner.targets.c.kernel import Assign, Bound, Entries, Entry, Jump, Label, Stage
from planner.targets.c.kernels.walks import copy_calls
from planner.targets.c.loops import loop_entries
from planner.targets.c.operands import AddressSpace, Operand, array_operand, table
from planner.targets.c.slices import sliced_entries
from planner.targets.shared.cpus import Cpu

Places = Mapping[AddressSpace, Operand]
"""Where a sub-graph's arena, inputs and outputs are in the memory of the whole model."""


_EVERY_SIZE = Case()


def run_stages(
    memory: MemoryPlan, cpu: Cpu | None = None, most_work: int | None = None
) -> Iterator[Stage]:
    """One for each step. A call is divided, if it can be, until it does at most `most_work`."""
    return _stages(memory, partial(sliced_entries, cpu=cpu, most_work=most_work), {}, _EVERY_SIZE)


def _stages(memory: MemoryPlan, entries: Entries, places: Places, case: Case) -> Iterator[Stage]:
    for index, (node, step) in enumerate(zip(memory.graph.nodes, memory.steps, strict=True)):
        work = partial(_step_calls, memory, index, entries, places)
        try:
            calls = [] if step.skipped else _cases(case, work)
        except UnsupportedError as error:
            raise UnsupportedError(f"no C code can be made for {node.label}: {error}") from None
        if isinstance(node.op, Chunked):
            calls = _for_each_piece(node.op, calls)
        yield Stage(f"{index}: {node.label}", calls)


def _for_each_piece(op: Chunked, calls: list[Entry]) -> list[Entry]:
    (start, count), top, left = op.own_dims(), Label(), op.length - op.start
    sizing, moving = Assign(count, minimum(left, op.size)), Assign(start, op.start + op.count)
    return [Assign(start, 0), top, sizing, *calls, moving, Jump(top, when=left)]


def _chosen(tree: CaseSplit | Outcome[list[Entry]]) -> list[Entry]:
    """The calls of every case, behind the jumps that choose one."""
    if isinstance(tree, Outcome):
        return tree.value
    below, above, otherwise, end = _chosen(tree.below), _chosen(tree.above), Label(), Label()
    excess = tree.dim - tree.limit
    if not below:
        return above and [Jump(end, when=1 - excess), *above, end]
    if not above:
        return [Jump(end, when=excess), *below, end]
    return [Jump(otherwise, when=excess), *below, Jump(end), otherwise, *above, end]


def _step_calls(
    memory: MemoryPlan, index: int, entries: Entries, places: Places, case: Case
) -> list[Entry]:
    def placed(operand: Operand) -> Operand:
        if not isinstance(operand.base, AddressSpace) or operand.base not in places:
            return operand
        outer = places[operand.base]
        start = case.size(dim_of(outer.byte_offset))
        return replace(operand, base=outer.base, byte_offset=start + operand.byte_offset)

    node, step = memory.graph.nodes[index], memory.steps[index]
    sized = specialise_node(node, case.size) if memory.dims or node.op.own_dims() else node
    if not any(result.type.nbytes for result in sized.results):
        return []
    parts = (_bytes_of(memory, each) for each in step.body_buffers)
    arena = {AddressSpace(Role.ARENA, at): placed(part) for at, part in enumerate(parts) if part}
    scratch = _bytes_of(memory, step.scratch)
    bound = Bound(
        [placed(operand_of(memory, tensor, case)) for tensor in node.operands],
        [placed(operand_of(memory, tensor, case)) for tensor in node.results],
        scratch and placed(scratch),
        [partial(_body_stages, body, entries, case, arena) for body in step.bodies],
    )
    if isinstance(node.op, Tiled):
        return loop_entries(node.op, step.bodies[0], bound, arena, entries, partial(_cases, case))
    return entries(sized, bound)


def _cases(case: Case, work: Callable[[Case], list[Entry]]) -> list[Entry]:
    return _chosen(by_cases(work, case))


def _body_stages(
    body: MemoryPlan,
    entries: Entries,
    case: Case,
    arena: Places,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
) -> Iterator[Stage]:
    places = dict(arena)
    for role, operands in ((Role.INPUT, inputs), (Role.OUTPUT, outputs)):
        places |= {AddressSpace(role, index): each.whole() for index, each in enumerate(operands)}
    return _stages(body, entries, places, case)


def delivery_stages(memory: MemoryPlan) -> Iterator[Stage]:
    """The plan leaves a caller's output unwritten if it is an input or repeats another output."""
    is_delivered = memory.boundary.caller_outputs and not memory.boundary.streams
    for index, tensor in enumerate(memory.graph.outputs if is_delivered else ()):
        cases = by_cases(partial(_delivery_calls, memory, index), _EVERY_SIZE)
        yield Stage(f"output {tensor.name}", _chosen(cases))


def _delivery_calls(memory: MemoryPlan, index: int, case: Case) -> list[Entry]:
    source = operand_of(memory, memory.graph.outputs[index], case)
    output = Operand.dense(AddressSpace(Role.OUTPUT, index), source.dtype, source.shape)
    return list(copy_calls(source, output))


def reset_stages(memory: MemoryPlan) -> Iterator[Stage]:
    """A cache is left as it is, since only its filled positions are ever read."""
    caches = {cache.state for cache in caches_of(memory.graph)}
    for state in (each for each in memory.graph.states if each.current not in caches):
        initial, value = operand_of(memory, state.initial), state.initial.value
        assert value is not None
        if value.size and value.tobytes() == value.flat[0].tobytes() * value.size:
            initial = table(state.initial.name, value.flat[:1].tolist(), initial.dtype)
        yield Stage(
            state.current.name, list(copy_calls(initial, operand_of(memory, state.current)))
        )


def operand_of(memory: MemoryPlan, tensor: Tensor, case: Case = _EVERY_SIZE) -> Operand:
    dtype = tensor.type.dtype
    if dtype.is_packed or dtype.is_object:
        raise UnsupportedError(f"C code can't hold {tensor.name}, of {dtype}. Use --target numpy.")
    if tensor.value is not None:
        return array_operand(tensor.name, tensor.value)
    buffer, shape = memory.buffer_of(tensor), tuple(map(case.size, tensor.type.shape))
    is_callers = buffer.role in (Role.INPUT, Role.OUTPUT)
    base = AddressSpace(buffer.role, buffer.offset if is_callers else buffer.memory)
    whole = Operand.dense(base, dtype, shape)
    if whole.is_empty:
        return whole
    start = memory.parts[buffer.memory].start
    amounts = (memory.address(tensor) - start, *memory.views[tensor.name].byte_strides)
    offset, *strides = map(case.size, amounts)
    operand = whole.at(shape, Layout(offset, tuple(strides)))
    is_fixed = all(isinstance(each, int) for each in (*tensor.type.shape, *amounts))
    return _checked(memory, tensor.name, operand) if is_fixed else operand


def _bytes_of(memory: MemoryPlan, index: int | None) -> Operand | None:
    if index is None:
        return None
    buffer = memory.buffers[index]
    base, offset = AddressSpace(Role.ARENA, buffer.memory), memory.offset_in_part(buffer)
    scratch = Operand.dense(base, DType.UINT8, (buffer.nbytes,), offset)
    return _checked(memory, buffer.name, scratch) if buffer.nbytes else None


def _checked(memory: MemoryPlan, name: str, operand: Operand) -> Operand:
    """The verifier has proved this already, but nothing would check it once it is C."""
    assert isinstance(operand.base, AddressSpace)
    first, stop = (operand.byte_offset + end * operand.itemsize for end in operand.span)
    if first < 0 or stop > _size(memory, operand.base) or first % operand.itemsize:
        raise VerificationError(
            f"{name} is misaligned, or reaches outside the {operand.base.role}. "
            "Compile the model again."
        )
    return operand


def _size(memory: MemoryPlan, base: AddressSpace) -> int:
    if base.role in (Role.INPUT, Role.OUTPUT):
        tensors = memory.graph.inputs if base.role is Role.INPUT else memory.graph.outputs
        return tensors[base.index].type.nbytes if 0 <= base.index < len(tensors) else 0
    if base.role is Role.ARENA:
        return len(memory.parts[base.index])
    return memory.state_bytes if base.role is Role.STATE else 0

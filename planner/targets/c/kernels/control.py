"""If, Loop and Scan. Their bodies' calls go into the same table, between jumps."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from ir.dims import fixed
from ir.dtypes import DType
from ir.graph import Node, Tensor
from ir.layout import align
from ir.ops.chunked import Chunked
from ir.ops.control import COUNT, Expect, If, Loop, Scan
from ir.ops.elementwise import Add, Less, Xor
from passes.settings import IN_CALLERS_MEMORY
from passes.target import Contract
from planner.targets.c.kernel import Bound, Entry, Jump, Kernel, Label, kernel
from planner.targets.c.kernels.elementwise import scalar_calls
from planner.targets.c.kernels.indexing import row_transfer_calls
from planner.targets.c.kernels.walks import copy_calls
from planner.targets.c.operands import Operand, table
from planner.targets.shared.chunked import chunked_contract

_SLOT_ALIGNMENT = 8


@kernel(If, numbers="any")
def branch(node: Node) -> Kernel:
    def calls(bound: Bound) -> Iterator[Entry]:
        condition, *inputs = bound.operands
        (then_body, else_body), otherwise, end = bound.bodies, Label(), Label()
        yield Jump(otherwise, unless=condition)
        yield from then_body(inputs, bound.results)
        yield from (Jump(end), otherwise)
        yield from else_body(inputs, bound.results)
        yield end

    return Kernel(Contract(body_boundary=IN_CALLERS_MEMORY), calls)


@kernel(Expect)
def expect(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Expect)

    def calls(bound: Bound) -> Iterator[Entry]:
        """It picks the only row of a table, by an index that is 1 if the condition is wrong."""
        condition, y = bound.operands[0].transposed(()), bound.results[0].transposed(())
        yield from scalar_calls(Xor(), condition, _number(op.value, DType.BOOL), y)
        yield from row_transfer_calls(table("flag", [op.value], DType.BOOL), y, y, is_read=True)

    return Kernel(Contract(), calls)


@kernel(Loop, numbers="any")
def loop(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Loop)
    slots = _Slots((op.body.inputs[0], *op.body.outputs))

    def calls(bound: Bound) -> Iterator[Entry]:
        iteration, goes_on, *given = slots.operands(bound)
        count, condition = (each.transposed(()) for each in bound.operands[:2])
        initial, captured = bound.operands[2 : 2 + op.carried], bound.operands[2 + op.carried :]
        yield from copy_calls(condition, goes_on)
        for stack in bound.results[op.carried :]:
            yield from copy_calls(_number(0, stack.dtype), stack)
        inputs = [iteration, *bound.results[: op.carried], *captured]
        body = bound.bodies[0](inputs, [goes_on, *given])
        yield from _repeated(body, _Control(iteration, count, goes_on), initial, given, bound)

    return Kernel(Contract(scratch_bytes=slots.nbytes, body_boundary=IN_CALLERS_MEMORY), calls)


@kernel(Scan, numbers="any")
def scan(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Scan)
    end = op.carried + op.scanned
    control = Tensor("iteration", COUNT), Tensor("goes on", COUNT.with_dtype(DType.BOOL))
    slots = _Slots((*control, *op.body.inputs[op.carried : end], *op.body.outputs))

    def calls(bound: Bound) -> Iterator[Entry]:
        iteration, goes_on, *rest = slots.operands(bound)
        rows, given, scanned = (
            rest[: op.scanned],
            rest[op.scanned :],
            bound.operands[op.carried : end],
        )
        yield from copy_calls(_number(1, DType.BOOL), goes_on)
        reads = (
            row_transfer_calls(x, iteration, row, is_read=True)
            for x, row in zip(scanned, rows, strict=True)
        )
        inputs = [*bound.results[: op.carried], *rows, *bound.operands[end:]]
        body = chain[Entry](*reads, bound.bodies[0](inputs, given))
        control = _Control(iteration, _number(scanned[0].shape[0]), goes_on)
        yield from _repeated(body, control, bound.operands[: op.carried], given, bound)

    return Kernel(Contract(scratch_bytes=slots.nbytes, body_boundary=IN_CALLERS_MEMORY), calls)


class _Slots:
    """A body writes into scratch, so no carried value changes while another still needs it."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._types = [each.type for each in tensors]
        sizes = (align(each.nbytes, _SLOT_ALIGNMENT) for each in self._types)
        *self._starts, self.nbytes = accumulate(sizes, initial=0)

    def operands(self, bound: Bound) -> Iterator[Operand]:
        assert bound.scratch
        base, first = bound.scratch.base, bound.scratch.byte_offset
        for slot, start in zip(self._types, self._starts, strict=True):
            yield Operand.dense(base, slot.dtype, slot.static_shape, first + start)


class _Control(NamedTuple):
    iteration: Operand
    limit: Operand
    goes_on: Operand


def _repeated(
    body: Iterable[Entry],
    control: _Control,
    initial: Sequence[Operand],
    given: Sequence[Operand],
    bound: Bound,
) -> Iterator[Entry]:
    """What the body has `given` goes to the results: carried values, and a row of each stack."""
    iteration, limit, goes_on = (each.transposed(()) for each in control)
    top, end = Label(), Label()
    yield from copy_calls(_number(0), iteration)
    for source, result in zip(initial, bound.results, strict=False):
        yield from copy_calls(source, result)
    yield from (top, Jump(end, unless=goes_on))
    yield from scalar_calls(Less(), iteration, limit, goes_on)
    yield Jump(end, unless=goes_on)
    yield from body
    for index, (source, result) in enumerate(zip(given, bound.results, strict=True)):
        if index < len(initial):
            yield from copy_calls(source, result)
        else:
            yield from row_transfer_calls(result, iteration, source, is_read=False)
    yield from scalar_calls(Add(), iteration, _number(1), iteration)
    yield from (Jump(top), end)


def _number(value: int, dtype: DType = DType.INT64) -> Operand:
    return table(f"the number {value}", [value], dtype).transposed(())


@kernel(Chunked, numbers="any")
def chunked(node: Node) -> Kernel:
    """The calls of one trip. The loop around them is the program's, since they depend on it."""
    op = node.op
    assert isinstance(op, Chunked)

    def calls(bound: Bound) -> Iterator[Entry]:
        assert bound.scratch
        base, first, count = bound.scratch.base, bound.scratch.byte_offset, len(bound.operands)
        ends, offsets = (*bound.operands, *bound.results), op.slot_offsets(_SLOT_ALIGNMENT)
        parts, slots = list(ends), list(ends)
        for index, axis in enumerate(op.axes):
            if axis is not None:
                part = parts[index] = ends[index].part(axis, fixed(op.start), fixed(op.count))
                slots[index] = Operand.dense(base, part.dtype, part.shape, first + offsets[index])
        for part, slot in zip(parts[:count], slots[:count], strict=True):
            yield from copy_calls(part, slot)
        yield from bound.bodies[0](slots[:count], slots[count:])
        for part, slot in zip(parts[count:], slots[count:], strict=True):
            yield from copy_calls(slot, part)

    return Kernel(chunked_contract(node, _SLOT_ALIGNMENT), calls)

"""If and Loop. Their bodies' calls go into the same table, between jumps."""

from collections.abc import Iterator

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.control import If, Loop
from passes.allocate.buffers import align
from passes.settings import Boundary
from passes.target import Contract
from planner.targets.c.kernel import Bound, Entry, Jump, Kernel, Label, element, kernel
from planner.targets.c.kernels.walks import copy_calls, elementwise_calls
from planner.targets.c.operands import Operand, table
from planner.targets.shared.fixed_point.scaling import supported

_IN_CALLERS_MEMORY = Boundary(caller_inputs=True, caller_outputs=True)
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

    return Kernel(Contract(body_boundary=_IN_CALLERS_MEMORY), calls)


@kernel(Loop, numbers="any")
def loop(node: Node) -> Kernel:
    """The body writes into scratch, so no carried value changes while another still needs it."""
    op = node.op
    assert isinstance(op, Loop)
    supported(len(node.results) == op.carried, "the C code can't stack a loop's outputs")
    slots = [tensor.type for tensor in (op.body.inputs[0], *op.body.outputs)]
    starts = [0]
    for slot in slots:
        starts.append(starts[-1] + align(slot.nbytes, _SLOT_ALIGNMENT))

    def calls(bound: Bound) -> Iterator[Entry]:
        assert bound.scratch
        base, first = bound.scratch.base, bound.scratch.byte_offset
        iteration, goes_on, *given = (
            Operand.dense(base, slot.dtype, slot.static_shape, first + start)
            for slot, start in zip(slots, starts, strict=False)
        )
        count, condition = (each.transposed(()) for each in bound.operands[:2])
        initial, captured = bound.operands[2 : 2 + op.carried], bound.operands[2 + op.carried :]
        top, end = Label(), Label()
        yield from copy_calls(table("zero", [0], DType.INT64).transposed(()), iteration)
        for source, result in zip((condition, *initial), (goes_on, *bound.results), strict=True):
            yield from copy_calls(source, result)
        yield from (top, Jump(end, unless=goes_on))
        yield from _count("LESS", iteration, count, goes_on)
        yield Jump(end, unless=goes_on)
        yield from bound.bodies[0]([iteration, *bound.results, *captured], [goes_on, *given])
        for source, result in zip(given, bound.results, strict=True):
            yield from copy_calls(source, result)
        yield from _count("ADD", iteration, table("one", [1], DType.INT64), iteration)
        yield from (Jump(top), end)

    return Kernel(Contract(scratch_bytes=starts[-1], body_boundary=_IN_CALLERS_MEMORY), calls)


def _count(operation: str, a: Operand, b: Operand, y: Operand) -> Iterator[Entry]:
    fields = {
        "operation": f"SCALAR_{operation}",
        "operand_element": element(DType.INT64),
        "result_element": element(y.dtype),
    }
    scalars = {name: each.transposed(()) for name, each in (("a", a), ("b", b), ("y", y))}
    return elementwise_calls("scalar", fields, scalars)

"""If, Loop and Scan.

A body reads its operands where they are. If's branches write its results directly. A loop's body
writes into scratch, from where its values are copied once it has ended, so that none is
overwritten while another still needs it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from ir.dims import fixed, fixed_shape, symbols
from ir.dtypes import Array
from ir.errors import InputError, UnsupportedError
from ir.graph import Node, Tensor
from ir.ops.chunked import Chunked
from ir.ops.control import Expect, If, Loop, Scan
from ir.ops.views import resized
from passes.settings import IN_CALLERS_MEMORY
from passes.target import Contract, any_strides, dense
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.scratch import ALIGNMENT, Scratch, aligned
from planner.targets.shared.chunked import chunked_contract

Arrays = Sequence[Array]


class BindBody(Protocol):
    def __call__(self, inputs: Arrays, outputs: Arrays, own: Mapping[str, int] = ..., /) -> Thunk:
        """Binds a sub-graph to dense arrays, with values for the dimensions that its node sets."""


@dataclass(frozen=True, kw_only=True)
class ControlKernel(Kernel):
    bind_bodies: Callable[[Sequence[BindBody], Arrays, Arrays, Array], Thunk]
    """As `bind`, for whoever can run the node's sub-graphs."""


@kernel(If, numbers="any")
def if_(node: Node) -> Kernel:
    contract = Contract(body_boundary=IN_CALLERS_MEMORY)
    return ControlKernel(contract, _without_bodies, bind_bodies=_bind_if)


@kernel(Expect)
def expect(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Expect)

    def check(condition: Array, out: Array) -> None:
        if condition.item() != op.value:
            raise InputError(op.problem)
        out[...] = condition

    return Kernel(Contract(), lambda operands, results, _: partial(check, *operands, *results))


@kernel(Loop, numbers="any")
def loop(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Loop)
    slots = (op.body.inputs[0], *op.body.outputs)
    contract = _loop_contract(node, 2, op.carried, 2 + op.carried, slots)
    return ControlKernel(contract, _without_bodies, bind_bodies=partial(_bind_loop, node, op))


@kernel(Scan, numbers="any")
def scan(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Scan)
    end = op.carried + op.scanned
    slots = (*op.body.inputs[op.carried : end], *op.body.outputs)
    contract = _loop_contract(node, 0, op.carried, end, slots)
    return ControlKernel(contract, _without_bodies, bind_bodies=partial(_bind_scan, op))


@kernel(Chunked, numbers="any")
def chunked(node: Node) -> Kernel:
    assert isinstance(node.op, Chunked)
    contract = chunked_contract(node, ALIGNMENT)
    return ControlKernel(contract, _without_bodies, bind_bodies=partial(_bind_chunked, node.op))


def _without_bodies(operands: Arrays, results: Arrays, scratch: Array) -> Thunk:
    raise UnsupportedError("control flow runs only in a Runtime")


def _loop_contract(
    node: Node, first_carried: int, carried: int, first_captured: int, slots: Sequence[Tensor]
) -> Contract:
    indices = range(len(node.operands))
    # The first carried value is read only by the copy into its own result.
    is_alone = carried > 0 and node.operands.count(node.operands[first_carried]) == 1
    return Contract(
        reads=tuple(any_strides if index < first_captured else dense for index in indices),
        in_place=(first_carried,) if is_alone else (),
        scratch_bytes=sum(aligned(t.type.nbytes) for t in slots if not t.type.dtype.is_object),
        body_boundary=IN_CALLERS_MEMORY,
    )


def _bind_if(
    bodies: Sequence[BindBody], operands: Arrays, results: Arrays, scratch: Array
) -> Thunk:
    then_call, else_call = (body(operands[1:], results) for body in bodies)
    condition = operands[0]
    return lambda: then_call() if condition.item() else else_call()


def _bind_loop(
    node: Node,
    op: Loop,
    bodies: Sequence[BindBody],
    operands: Arrays,
    results: Arrays,
    scratch: Array,
) -> Thunk:
    count, first_condition = operands[:2]
    initial, captured = operands[2 : 2 + op.carried], operands[2 + op.carried :]
    carried, stacks = results[: op.carried], results[op.carried :]
    iteration, condition, *given = _slots((op.body.inputs[0], *op.body.outputs), scratch)
    body = bodies[0]([iteration, *carried, *captured], [condition, *given])

    def run() -> None:
        limit, goes_on, done = count.item(), first_condition.item(), 0
        _copy(carried, initial)
        while goes_on and done < limit:
            if stacks and done == len(stacks[0]):
                raise InputError(
                    f"{node.label} goes past the {done} iteration(s) that were planned. "
                    "Give a lower count, or compile with a higher bound."
                )
            iteration[()] = done
            body()
            _advance(carried, stacks, given, done)
            goes_on, done = condition.item(), done + 1
        for stack in stacks:
            stack[done:] = "" if stack.dtype.hasobject else 0

    return run


def _bind_scan(
    op: Scan, bodies: Sequence[BindBody], operands: Arrays, results: Arrays, scratch: Array
) -> Thunk:
    end = op.carried + op.scanned
    initial, scanned, captured = operands[: op.carried], operands[op.carried : end], operands[end:]
    carried, stacks = results[: op.carried], results[op.carried :]
    slots = _slots((*op.body.inputs[op.carried : end], *op.body.outputs), scratch)
    rows, given = slots[: op.scanned], slots[op.scanned :]
    body = bodies[0]([*carried, *rows, *captured], given)

    def run() -> None:
        _copy(carried, initial)
        for index in range(len(scanned[0])):
            for row, whole in zip(rows, scanned, strict=True):
                np.copyto(row, whole[index, ...])
            body()
            _advance(carried, stacks, given, index)

    return run


def _bind_chunked(
    op: Chunked, bodies: Sequence[BindBody], operands: Arrays, results: Arrays, scratch: Array
) -> Thunk:
    length, count, (piece,) = fixed(op.length), len(operands), symbols(op.count)
    ends = list(zip((*operands, *results), op.axes, op.slot_offsets(ALIGNMENT), strict=False))

    def bind(size: int) -> Callable[[int], None]:
        slots = [
            whole
            if axis is None
            else np.ndarray(fixed_shape(resized(whole.shape, axis, size)), whole.dtype, scratch, at)
            for whole, axis, at in ends
        ]
        body = bodies[0](slots[:count], slots[count:], {piece.name: size})
        pairs = [
            (index < count, whole.swapaxes(0, axis), slots[index].swapaxes(0, axis))
            for index, (whole, axis, _) in enumerate(ends)
            if axis is not None
        ]

        def run_piece(start: int) -> None:
            for _, whole, slot in (each for each in pairs if each[0]):
                np.copyto(slot, whole[start : start + size])
            body()
            for _, whole, slot in (each for each in pairs if not each[0]):
                np.copyto(whole[start : start + size], slot)

        return run_piece

    pieces = {size: bind(size) for size in {min(op.size, length), length % op.size} - {0}}

    def run() -> None:
        for start in range(0, length, op.size):
            pieces[min(op.size, length - start)](start)

    return run


def _slots(tensors: Sequence[Tensor], scratch: Array) -> list[Array]:
    """A dense array for each tensor. Strings and objects can't be in the scratch."""
    room = Scratch(scratch)
    return [
        (np.empty if type_.dtype.is_object else room.take)(
            fixed_shape(type_.storage_shape), type_.dtype.storage
        )
        for type_ in (tensor.type for tensor in tensors)
    ]


def _advance(carried: Arrays, stacks: Arrays, given: Arrays, index: int) -> None:
    _copy(carried, given[: len(carried)])
    for stack, row in zip(stacks, given[len(carried) :], strict=True):
        np.copyto(stack[index, ...], row)


def _copy(destinations: Arrays, sources: Arrays) -> None:
    for destination, source in zip(destinations, sources, strict=True):
        np.copyto(destination, source)

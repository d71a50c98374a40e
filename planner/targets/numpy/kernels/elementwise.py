"""Element-wise operators: any strides, and in place over any operand that is like the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.op import element_count
from ir.ops import elementwise as ops
from ir.ops.normalisation import ChannelAffine
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import BOOL, formula_for
from planner.targets.numpy.kernel import Kernel, kernel, shared
from planner.targets.numpy.packed import unpacking
from planner.targets.numpy.scratch import scratch_range
from planner.targets.numpy.strided import Formula, map_calls


def formula_contract(node: Node, formula: Formula) -> Contract:
    result = node.results[0].type
    count = element_count(result)
    scratch_needs = scratch_range(
        node, formula.scratch_bytes(min(count, 1)), formula.scratch_bytes(count)
    )
    in_place = tuple(
        index
        for index, each in enumerate(node.operand_types)
        if each.shape == result.shape
        and each.itemsize == result.itemsize
        and not (each.dtype.is_object or result.dtype.is_object)
    )
    return Contract(
        any_strides,
        any_strides,
        in_place=in_place,
        interleaves=True,
        **scratch_needs,
    )


def formula_kernel(node: Node, formula: Formula) -> Kernel:
    """The kernel that applies a formula to all of the node's operands."""

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        return map_calls(formula, operands, results[0], scratch)

    return Kernel(formula_contract(node, formula), binder(work))


@kernel(ops.Unary, ops.Binary, ops.Predicate, ops.Comparison)
@shared
def _by_formula(node: Node) -> Kernel:
    dtype = node.operands[0].type.dtype
    return formula_kernel(node, formula_for(node.op, dtype, len(node.operands)))


def _select(condition: Array, yes: Array, no: Array, otherwise: Array, out: Array) -> None:
    np.logical_not(condition, otherwise)
    np.copyto(out, yes, where=condition)
    np.copyto(out, no, where=otherwise)


def _select_bytes(condition: Array, yes: Array, no: Array, chosen: Array, out: Array) -> None:
    """For results that may have replaced the condition."""
    chosen[...] = no
    np.copyto(chosen, yes, where=condition)
    out[...] = chosen


@kernel(ops.Where)
@unpacking
def _where(node: Node) -> Kernel:
    dtype = node.results[0].type.dtype.numpy
    if dtype.itemsize == 1:
        return formula_kernel(node, Formula(_select_bytes, (dtype,)))
    return formula_kernel(node, Formula(_select, (BOOL,)))


@kernel(ChannelAffine)
def _channel_affine(node: Node) -> Kernel:
    assert isinstance(node.op, ChannelAffine)
    x = node.operands[0].type
    along = (slice(None), *(None,) * (x.rank - node.op.axis - 1))
    formula = formula_for(node.op, x.dtype, 3)
    # The bias is read after the result is first written, so it must not be the same tensor.
    in_place = (0,) if x.rank > 1 else ()

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        values, scale, bias = operands
        return map_calls(formula, [values, scale[along], bias[along]], results[0], scratch)

    return Kernel(replace(formula_contract(node, formula), in_place=in_place), binder(work))


@kernel(ops.Bitcast)
def _bitcast(node: Node) -> Kernel:
    if node.results[0].type.dtype.is_packed:
        raise UnsupportedError("no kernel reinterprets values that are narrower than a byte")

    def apply(x: Array, out: Array) -> None:
        out[...] = x.view(out.dtype)

    return formula_kernel(node, Formula(apply))

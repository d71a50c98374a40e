"""Every kernel's factory works on sizes that vary, or refuses them with an error of ours."""

import itertools
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from ir.cases import Case, Outcome, by_cases
from ir.dims import symbol
from ir.dtypes import DType
from ir.errors import InputError, UnsupportedError
from ir.graph import Node, Tensor
from ir.ops.views import resized
from ir.rewrite import specialise_node
from passes.plan import Role
from planner.targets.c.kernel import Bound, Stage, kernel_for
from planner.targets.c.operands import AddressSpace, Operand, array_operand
from planner.targets.c.tables import Tables
from planner.targets.shared.cpus import CPUS
from tests.planner.targets.c.test_kernels import FAMILIES, Cases


class Nodes(Cases):
    def add(self, label, node, values):
        self.trials.append(node)
        return [np.zeros(each.shape, each.dtype.numpy) for each in node.result_types]


def varied(node, axis):
    """With that axis of its first operand bounded, and those of the others that line up with it."""
    size, back = node.operands[0].type.shape[axis], axis - node.operands[0].type.rank

    def operand(each):
        own = each.type.rank + back
        if each.is_constant or own < 0 or each.type.shape[own] != size:
            return each
        shape = resized(each.type.shape, own, symbol("n", size, size + 1000))
        return Tensor(each.name, each.type.with_shape(shape))

    operands = tuple(map(operand, node.operands))
    types = zip(node.results, node.op.infer(tuple(each.type for each in operands)), strict=True)
    results = (Tensor(t.name, replace(k, quantisation=t.type.quantisation)) for t, k in types)
    return Node(node.op, operands, tuple(results))


def entries(node, cpu, case):
    sized = specialise_node(node, case.size)
    places = [
        array_operand(each.name, each.value)
        if each.is_constant
        else Operand.dense(AddressSpace(Role.OUTPUT, index), each.type.dtype, each.type.shape)
        for index, each in enumerate((*sized.operands, *sized.results))
    ]
    scratch, count = (
        Operand.dense(AddressSpace(Role.ARENA), DType.UINT8, (1 << 30,)),
        len(node.operands),
    )
    return kernel_for(sized, cpu).entries(Bound(places[:count], places[count:], scratch))


def leaves(tree):
    return tree.value if isinstance(tree, Outcome) else leaves(tree.below) + leaves(tree.above)


@pytest.mark.slow
def test_kernels_take_an_axis_that_varies():
    cpus = itertools.cycle([None, CPUS["cortex-m4"], CPUS["cortex-m55"]])
    nodes, tried, refused = Nodes(), Counter(), Counter()
    for family in FAMILIES:
        family(nodes)
    for node in (
        each for each in nodes.trials if each.operands and not each.operands[0].is_constant
    ):
        kind = node.operands[0].type
        for axis in range(kind.rank if kind.nbytes else 0):
            if tried[key := (node.op.kind, kind.dtype, axis)]:
                continue
            try:
                work = partial(entries, varied(node, axis), next(cpus))
            except InputError:
                continue
            tried[key] += 1
            try:
                Tables("model", 0, 32).add("calls", [Stage("", leaves(by_cases(work, Case())))])
            except UnsupportedError:
                refused[node.op.kind] += 1
    assert len(tried) > 300 and refused.keys() <= {"Resize", "LSTM"}, refused

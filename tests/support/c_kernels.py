"""Running many C kernels in one sanitized program, each as awkwardly as its contract allows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ir.dtypes import DType
from ir.graph import Node
from ir.layout import align
from ir.ops.elementwise import Cast
from ir.ops.recurrent import StateFirst, swapped
from passes.plan import Role
from planner.targets.c.generate import HOST_NAME, hosted
from planner.targets.c.kernel import Bound, Stage, kernel_for
from planner.targets.c.operands import AddressSpace, Operand, array_operand
from planner.targets.c.tables import Tables
from planner.targets.numpy.evaluate import evaluate
from tests.support.boards import run_steps
from tests.support.c_programs import numbers, run_sanitized


@dataclass
class Trial:
    label: str
    node: Node
    bound: Bound
    expected: list


class Trials:
    """The numpy kernels are the oracle. Every tensor has a block of its own exact size, unless it
    is placed over another."""

    def __init__(self, seed=0, cpu=None):
        self.cpu = cpu
        self.random = np.random.default_rng(seed)
        self.blocks = []
        self.trials = []

    def add_graph(self, label, graph, inputs):
        values = dict(zip(graph.inputs, inputs, strict=True))
        values |= {state.current: self._noise(state.current.type) for state in graph.states}
        for node in graph.nodes:
            operands = [values.get(each, each.value) for each in node.operands]
            values.update(zip(node.results, self.add(label, node, operands), strict=True))

    def add(self, label, node, values):
        """A trial for each way of placing the node. Returns the expected results."""
        with np.errstate(all="ignore"):
            expected = _evaluate(node, values)
        contract = kernel_for(node, self.cpu).contract
        ways = [("dense", None), ("strided", None)]
        ways += [("in place", index) for index in contract.in_place]
        ways += [("lead", index) for index in contract.leads]
        for way, index in ways:
            if index is None or not node.operands[index].is_constant:
                bound = self._bind(node, contract, values, way, index)
                self.trials.append(Trial(f"{label}: {node.op}, {way}", node, bound, expected))
        return expected

    def check(self, path):
        """On one of this machine's `PATHS` under the sanitizers, or on an `Emulator`."""
        tables = Tables(HOST_NAME, 0, len(self.blocks))
        working = (t for t in self.trials if not all(y.is_empty for y in t.bound.results))
        stages = (Stage("", list(kernel_for(t.node, self.cpu).calls(t.bound))) for t in working)
        files, weights = hosted(tables, [Stage("", list(stages))], self.cpu)
        if isinstance(path, str):
            after = self._run_sanitized(files, weights, path)
        else:
            after, _ = run_steps(path, files, 1, weights, self.blocks)
        for trial in self.trials:
            for place, expected in zip(trial.bound.results, trial.expected, strict=True):
                _assert_close(_view(after, place), expected, trial)
            for place in filter(None, (*trial.bound.results, trial.bound.scratch)):
                _bits(after, place)[...] = _bits(self.blocks, place)
            for place in (*trial.bound.operands, *trial.bound.results):
                if isinstance(place.base, AddressSpace):
                    index = place.base.index
                    assert (after[index] == self.blocks[index]).all(), f"stray write: {trial.label}"

    def _run_sanitized(self, files, weights, path):
        sent = [weights, *self.blocks]
        stdin = numbers(len(sent)) + b"".join(numbers(b.size) + b.tobytes() for b in sent)
        done = run_sanitized(files, "c_calls.c", path, stdin)
        assert done.returncode == 0, done.stderr.decode()
        ends = np.cumsum([block.size for block in self.blocks])
        return np.split(np.frombuffer(done.stdout, np.uint8).copy(), ends[:-1])

    def _bind(self, node, contract, values, way, shared):
        is_strided = way == "strided"
        results = [self._place(t, contract.writes, is_strided, False) for t in node.result_types]
        operands = [
            array_operand(tensor.name, tensor.value)
            if tensor.is_constant
            else self._place(tensor.type, contract.reads_operand(index), is_strided, True)
            for index, tensor in enumerate(node.operands)
        ]
        if shared is not None:
            x, y = node.operands[shared].type, node.results[0].type
            lead = align(contract.leads[shared], x.itemsize) if way == "lead" else 0
            block = self._block(max(lead + x.nbytes, y.nbytes))
            operands[shared] = Operand.dense(block, x.dtype, x.shape, lead)
            results[0] = Operand.dense(block, y.dtype, y.shape)
        for place, value in zip(operands, values, strict=True):
            if isinstance(place.base, AddressSpace):
                _view(self.blocks, place)[...] = value
        nbytes = max(contract.scratch_bytes, contract.wanted_scratch_bytes * (way == "dense"))
        scratch = Operand.dense(self._block(nbytes), DType.UINT8, (nbytes,)) if nbytes else None
        return Bound(operands, results, scratch)

    def _place(self, kind, accepts, is_strided, may_reverse):
        for _ in range(20 * (is_strided and kind.nbytes > 0)):
            strides, unit = [0] * kind.rank, 1
            is_shuffled = self.random.integers(2)
            for axis in (
                self.random.permutation(kind.rank) if is_shuffled else range(kind.rank)[::-1]
            ):
                step = int(self.random.choice([1, 1, 1, 2, -1 if may_reverse else 1]))
                strides[axis] = unit * step
                unit *= kind.shape[axis] * abs(step) + int(self.random.integers(2))
            if accepts(kind.shape, tuple(strides)):
                first, stop = Operand(None, kind.dtype, kind.shape, tuple(strides)).span
                block = self._block((stop - first) * kind.itemsize)
                return Operand(block, kind.dtype, kind.shape, (*strides,), -first * kind.itemsize)
        return Operand.dense(self._block(kind.nbytes), kind.dtype, kind.shape)

    def _block(self, nbytes):
        self.blocks.append(np.full(nbytes, 0xFF, np.uint8))
        return AddressSpace(Role.OUTPUT, len(self.blocks) - 1)

    def _noise(self, kind):
        spread = 1 if kind.dtype.is_float else 100
        return self.random.uniform(-spread, spread, kind.shape).astype(kind.dtype.numpy)


def _evaluate(node, values):
    if not isinstance(node.op, StateFirst):
        return evaluate(node, values)
    return swapped(evaluate(replace(node, op=node.op.op, results=swapped(node.results)), values))


def _view(blocks, place, dtype=None):
    dtype = dtype or place.dtype.numpy
    if not math.prod(place.shape):
        return np.empty(place.shape, dtype)
    block = blocks[place.base.index]
    return np.ndarray(place.shape, dtype, block, place.byte_offset, place.layout.strides)


def _bits(blocks, place):
    return _view(blocks, place, f"u{place.itemsize}")


def _assert_close(found, expected, trial):
    """Integers and casts are exact. Floats get a few roundings, relative to the largest value."""
    label = trial.label
    if isinstance(trial.node.op, Cast) and trial.node.op.dtype.is_float:
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(found.astype(float), expected.astype(float), label)
        return
    if found.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, err_msg=label)
        return
    tolerance = 3e-6 * np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=label)

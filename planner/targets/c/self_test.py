"""The C file of `--self-test`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Tensor
from passes.plan import MemoryPlan
from planner.targets.c.api import self_test_parameters
from planner.targets.c.options import ExportOptions
from planner.targets.c.sources import filled
from planner.targets.c.syntax import array_definition, c_type, float_literal
from planner.targets.shared.self_test import SeededRun

PERIOD = 1021
"""The elements of an input that are stored. A prime, so that no two rows are alike."""
_MOST_COMPARED = 4096


def self_test_source(
    memory: MemoryPlan, name: str, options: ExportOptions, runs: Sequence[SeededRun]
) -> str:
    test = _Test(memory, name, options)
    statements = [line for each in enumerate(runs) for line in test.run(*each)]
    dtypes = [tensor.type.dtype for tensor in memory.graph.outputs]
    comparisons = {c_type(each): _comparison(each) for each in dtypes}
    return filled(
        "self_test.c",
        name,
        arrays="".join(test.arrays),
        is_stream=memory.boundary.streams,
        fills=memory.boundary.streams or any(x.size for run in runs for x in run.inputs.values()),
        has_halves=DType.FLOAT16 in dtypes,
        comparisons="".join(comparisons.values()).rstrip("\n") + "\n",
        parameters=self_test_parameters(memory, options),
        runs="\n".join(f"    {line}" for line in (*test.start(), *statements)),
        reset=test.reset,
    )


def _comparison(dtype: DType) -> str:
    difference = "widened(a) - widened(b)" if dtype is DType.FLOAT16 else "(float)a - (float)b"
    is_float = dtype in (DType.FLOAT32, DType.FLOAT64)
    return filled("comparison.c", "", type=c_type(dtype), is_float=is_float, difference=difference)


class _Seeded(NamedTuple):
    array: str
    nbytes: int


class _Right(NamedTuple):
    """`array` has `length` of an output's elements, `step` apart."""

    comparison: str
    array: str
    step: int
    length: int
    limit: str
    nbytes: int


class _Test:
    def __init__(self, memory: MemoryPlan, name: str, options: ExportOptions) -> None:
        self._memory, self._name, self._macro = memory, name, name.upper()
        self._arena = "memories" if memory.memories else "arena"
        self._state = "state, weights" if options.is_external else "state"
        self.reset = f"{name}_reset({self._state})"
        self.arrays: list[str] = []

    def start(self) -> Iterator[str]:
        """The inputs are written before a run could refuse the arena."""
        graph, parts = self._memory.graph, self._memory.parts
        pointers = [f"memories[{index}]" for index, part in enumerate(parts) if part]
        needed = ["memories", *pointers] if self._memory.memories else ["arena"] * len(pointers)
        yield from (f"if (!{each}) return {self._macro}_BAD_MEMORY;" for each in needed)
        for role, tensors in (("input", graph.inputs), ("output", graph.outputs)):
            for index, tensor in enumerate(tensors if self._is_callers else ()):
                count = max(tensor.type.nbytes // tensor.type.itemsize, 1)
                yield f"static {self._name}_{role}_{index}_t {role}_{index}[{count}];"
            if self._is_callers:
                listed = "".join(f"{role}_{index}, " for index in range(len(tensors)))
                yield f"{'const ' * (role == 'input')}void *const {role}s[] = {{{listed}NULL}};"
        yield f"{self.reset};"

    def run(self, number: int, run: SeededRun) -> Iterator[str]:
        graph, dims = self._memory.graph, ""
        if self._memory.dims:
            values = [run.dims[dim.name] * dim.as_given[1] for dim in self._memory.dims]
            dims = f", {self._array(f'dims_{number}', np.array(values, np.int32))}"
        inputs = [
            self._seeded(f"input_{index}_of_{number}", run.inputs[tensor.name])
            for index, tensor in enumerate(graph.inputs)
        ]
        outputs = [
            self._right(f"output_{index}_of_{number}", tensor, run)
            for index, tensor in enumerate(graph.outputs)
        ]
        statements = self._streamed if self._memory.boundary.streams else self._whole
        return statements(inputs, outputs, dims)

    def _whole(self, inputs: list[_Seeded], outputs: list[_Right], dims: str) -> Iterator[str]:
        for index, (array, nbytes) in enumerate(inputs):
            if nbytes:
                place = self._place("input", index, dims)
                yield f"fill({place}, 0, {nbytes}, {array}, sizeof {array});"
        call = f"run_io({self._arena}, {self._state}{dims}, inputs, outputs)"
        call = call if self._is_callers else f"run({self._arena}, {self._state}{dims})"
        yield f"if ((status = {self._name}_{call}) != 0) return status;"
        for index, each in enumerate(outputs):
            compared = f"{self._place('output', index, dims)}, {each.step}, {each.array}"
            yield f"if (!{each.comparison}({compared}, {each.length}, {each.limit}))"
            yield f"    return {self._macro}_WRONG_OUTPUT;"

    def _streamed(self, inputs: list[_Seeded], outputs: list[_Right], dims: str) -> Iterator[str]:
        """No input or output is ever whole, as in any run of a stream."""
        yield "{"
        yield "    static const struct seeded_input inputs[] = {"
        yield from (f"        {{{x.array}, sizeof {x.array}}}," for x in inputs)
        yield "        {NULL, 0}};"
        yield "    static const struct right_output outputs[] = {"
        for y in outputs:
            yield f"        {{{y.comparison}, sizeof *{y.array}, {y.step}, {y.array}, {y.limit}}},"
        yield "        {NULL, 0, 0, NULL, 0}};"
        yield f"    struct seeded_run run = {{inputs, outputs, {sum(y.nbytes for y in outputs)}}};"
        arguments = f"{self._arena}, {self._state}{dims}, give, compare, &run"
        yield f"    status = {self._name}_run_stream({arguments});"
        yield f"    if (status != 0 && status != {self._macro}_STOPPED) return status;"
        yield f"    if (status != 0 || run.bytes_to_come) return {self._macro}_WRONG_OUTPUT;"
        yield "}"

    def _seeded(self, name: str, given: Array) -> _Seeded:
        is_read = given.size or self._memory.boundary.streams
        return _Seeded(self._array(name, given.ravel()[:PERIOD]) if is_read else "", given.nbytes)

    def _right(self, name: str, tensor: Tensor, run: SeededRun) -> _Right:
        right, tolerance = run.outputs[tensor.name].ravel(), run.tolerances[tensor.name]
        step, dtype = right.size // _MOST_COMPARED + 1 | 1, tensor.type.dtype
        limit = float_literal(tolerance if dtype.is_float else tolerance * 1.001)
        array, count = self._array(name, right[::step]), len(right[::step])
        return _Right(f"is_near_{c_type(dtype)}", array, step, count, limit, right.nbytes)

    @property
    def _is_callers(self) -> bool:
        return self._memory.boundary.caller_inputs and not self._memory.boundary.streams

    def _place(self, role: str, index: int, dims: str) -> str:
        if self._is_callers:
            return f"{role}_{index}"
        return f"{self._name}_{role}({self._arena}, {index}{dims})"

    def _array(self, name: str, values: Array) -> str:
        self.arrays.append(array_definition(name, values))
        return name

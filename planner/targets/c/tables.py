"""Kernel calls as constant C tables, in which equal descriptors and constants appear once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ir.cases import dim_of
from ir.dims import Symbol, upper
from ir.dtypes import DType
from ir.limits import check_limit
from passes.plan import Role
from planner.targets.c.descriptors import Descriptors
from planner.targets.c.formulas import Formulas
from planner.targets.c.kernel import Assign, Call, Due, Entry, Jump, Label, Stage, Watch
from planner.targets.c.operands import Constant, Operand, table
from planner.targets.c.sources import filled, kernel_stem
from planner.targets.c.syntax import commented, filled_lines, string_literal
from planner.targets.c.weights import Weights

_DESCRIPTOR_SHIFT = 10
_KINDS = 64
"""Of entry, which the low bits of its first word tell apart."""


class _Goto(NamedTuple):
    """The first word of a jump, whose destination may not have a position yet."""

    kind: str
    to: Label
    arguments: int = 1


class StageWords(NamedTuple):
    """A stage that makes calls, and the words `[start, stop)` that it takes in its table."""

    label: str
    start: int
    stop: int


class Tables:
    def __init__(
        self,
        name: str,
        inputs: int,
        outputs: int,
        dims: Sequence[Symbol] = (),
        weights: Weights | None = None,
        library: str | None = None,
        memories: int = 0,
    ) -> None:
        """The counts are of the tensors that are in the caller's memory. `library` starts the
        kernels' names, if the model's name doesn't. `memories` take the place of one arena."""
        self.weights, self.formulas = weights or Weights(), Formulas(dims)
        self.name, self.library = name, library or name
        self._inputs, self._outputs, self.memories = inputs, outputs, memories
        self._largest_offset = self._longest = 0
        self._descriptors: dict[str, Descriptors] = {}
        self._tables: list[str] = []
        self.has_loops = False

    @property
    def kernels(self) -> list[str]:
        return sorted(self._descriptors)

    def add(
        self, table: str, stages: Iterable[Stage], is_watched: bool = False
    ) -> list[StageWords]:
        rows: list[str | list[str | _Goto]] = []
        positions: dict[Label, int] = {}
        operators, count = [], 0
        for stage in stages:
            start = count
            for entry in _flattened([stage]):
                if isinstance(entry, Stage):
                    rows.append(f"/* {commented(entry.label)} */")
                elif isinstance(entry, Label):
                    positions[entry] = count
                elif is_watched or not isinstance(entry, Watch):
                    rows.append(self._words(entry))
                    count += len(rows[-1])
            operators += [StageWords(stage.label, start, count)] * (count > start)
        self._longest = max(self._longest, count)

        def spelled(words: list[str | _Goto]) -> str:
            each = (
                w if isinstance(w, str) else f"CALL({w.kind}, {positions[w.to]}, {w.arguments})"
                for w in words
            )
            return f"{', '.join(each)},"

        lines = (f"    {row if isinstance(row, str) else spelled(row)}\n" for row in rows)
        self._tables.append(f"static const word {table}[] = {{\n{''.join(lines)}    END\n}};\n")
        return operators

    def source(
        self, headers: Iterable[str], entry_points: str, timed: Sequence[StageWords] = ()
    ) -> str:
        """The C file that holds the tables and runs them. `timed` are those of `run_calls`."""
        variables = self.formulas.variables
        spaces = ["NOTHING", "ARENA", "STATE", "WEIGHTS", *["FORMULA"] * bool(variables)]
        inputs = self._inputs + len(self.weights.borrowed)
        space_bits = (len(spaces) + inputs + self._outputs + self.memories - 1).bit_length()
        largest = max(
            max(self._largest_offset, self.weights.nbytes) << space_bits,
            self._longest << _DESCRIPTOR_SHIFT,
        )
        stems = [*headers, *(kernel_stem(self.library, kernel) for kernel in self.kernels)]
        controls = ["STOP", "JUMP", *["BRANCH", "ASSIGN"] * bool(variables)]
        controls += ["DUE", "WATCH"] * self.has_loops
        check_limit("the kinds of C kernel", len(self.kernels), _KINDS - len(controls))
        descriptors = [self._descriptors[kernel] for kernel in self.kernels]
        starts = [each.start for each in timed] + [each.stop for each in timed[-1:]]
        return filled(
            "steps.c",
            self.name,
            includes="\n".join(f'#include "{stem}.h"' for stem in stems),
            kernels=", ".join([*controls, *(f"RUN_{kernel.upper()}" for kernel in self.kernels)]),
            first_kernel=len(controls),
            descriptors="\n".join(each.table() for each in descriptors),
            word="uint64_t" if largest >> 32 else "uint32_t",
            spaces=", ".join(f"IN_{space}" for space in (*spaces, "INPUTS")),
            input_count=inputs,
            output_count=self._outputs,
            memory_count=self.memories,
            space_bits=space_bits,
            has_loops=self.has_loops,
            is_watched=self.has_loops and not timed,
            variable_count=len(variables),
            variable_names=commented(", ".join(variables)),
            formulas=self.formulas.cases(),
            tables="\n".join(self._tables),
            completions="".join(each.completion() for each in descriptors),
            cases="\n".join(map(self._case, self.kernels)),
            operator_count=len(timed),
            operator_starts="\n".join(filled_lines(list(map(str, starts)), 4)),
            operator_names="\n".join(
                f"    case {index}: return {string_literal(each.label)};"
                for index, each in enumerate(timed)
            ),
            entry_points=entry_points.rstrip(),
        )

    def _words(self, entry: Call | Jump | Assign | Due | Watch) -> list[str | _Goto]:
        formulas = self.formulas
        if isinstance(entry, Assign):
            head = f"CALL(ASSIGN, {formulas.variable(entry.variable)}, 1)"
            return [head, formulas.word(f"(word)({formulas.spelled(entry.value)})")]
        if isinstance(entry, Call):
            return list(self._call_words(entry))
        if isinstance(entry, Watch):
            return [f"CALL(WATCH, {entry.call}, 1)", str(formulas.variable(entry.piece))]
        if isinstance(entry, Due):
            self.has_loops = True
            trip, *_ = map(formulas.variable, entry.variables)
            numbers = [entry.delay, entry.every, entry.stop]
            numbers += [entry.first, trip] if entry.first or trip else []
            return [_Goto("DUE", entry.otherwise, len(numbers)), *map(str, numbers)]
        if entry.when is None:
            return [_Goto("JUMP", entry.to), self._place(entry.unless)]
        return [_Goto("BRANCH", entry.to), formulas.word(f"{formulas.spelled(entry.when)} > 0")]

    def _call_words(self, call: Call) -> list[str]:
        kernel, is_external = call.kernel, self.weights.is_external
        if kernel not in self._descriptors:
            function = kernel_stem(self.library, kernel)
            self._descriptors[kernel] = Descriptors(kernel, function, self.formulas, is_external)
        index, numbers = self._descriptors[kernel].add(call.fields)
        tensors = list(call.tensors)
        while tensors[-1] is None:
            tensors.pop()
        if is_external:
            tensors.insert(0, table("a descriptor's numbers", numbers, DType.INT32))
        assert len(tensors) <= 15, f"a call's head has four bits to count the tensors of {kernel}"
        head = f"CALL(RUN_{kernel.upper()}, {index}, {len(tensors)})"
        return [head, *map(self._place, tensors)]

    def _place(self, operand: Operand | None) -> str:
        if operand is None:
            return "NONE"
        base, offset = operand.base, dim_of(operand.byte_offset)
        spelled = self.formulas.spelled(offset)
        if isinstance(base, Constant) and (lent := self.weights.borrow(base)) is not None:
            self._largest_offset = max(self._largest_offset, upper(offset))
            place = f"INPUT({self._inputs + lent}, {spelled})"
        elif isinstance(base, Constant):
            member = f"c{self.weights.member(base).index}"
            place = f"WEIGHT_AT({member}, {spelled})" if offset else f"WEIGHT({member})"
        else:
            self._largest_offset = max(self._largest_offset, upper(offset))
            macro = "MEMORY" if self.memories and base.role is Role.ARENA else base.role.name
            index = "" if macro in ("ARENA", "STATE") else f"{base.index}, "
            place = f"{macro}({index}{spelled})"
        return place if isinstance(offset, int) else self.formulas.word(place)

    def _case(self, kernel: str) -> str:
        call = self._descriptors[kernel].call(f"head >> {_DESCRIPTOR_SHIFT}")
        return f"    case RUN_{kernel.upper()}: return {call};"


def _flattened(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each stage that does anything, followed by its own entries."""
    for entry in entries:
        if not isinstance(entry, Stage):
            yield entry
        elif entry.calls:
            yield entry
            yield from _flattened(entry.calls)

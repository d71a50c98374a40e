"""Kernel calls as constant C tables, in which equal descriptors and constants appear once."""

from collections.abc import Iterable, Iterator

from passes.plan import Space
from planner.targets.c.kernel import Call, Entry, Jump, Label, Stage
from planner.targets.c.operands import Constant, Operand
from planner.targets.c.sources import filled, kernel_stem
from planner.targets.c.syntax import commented, initialiser, wrapped
from planner.targets.c.weights import Weights

_FIXED_SPACES = 4
_DESCRIPTOR_SHIFT = 10


class Tables:
    def __init__(self, name: str, inputs: int, outputs: int) -> None:
        """The counts are of the tensors that are in the caller's memory."""
        self.weights = Weights()
        self.name, self._inputs, self._outputs = name, inputs, outputs
        self._largest_offset = self._longest = 0
        self._descriptors: dict[str, dict[str, int]] = {}
        """By kernel, the index of each initialiser."""
        self._tables: list[str] = []

    @property
    def kernels(self) -> list[str]:
        return sorted(self._descriptors)

    def add(self, table: str, stages: Iterable[Stage]) -> None:
        rows: list[str | list[str | Label]] = []
        positions: dict[Label, int] = {}
        count = 0
        for entry in _flattened(stages):
            if isinstance(entry, Stage):
                rows.append(f"/* {commented(entry.label)} */")
            elif isinstance(entry, Label):
                positions[entry] = count
            else:
                rows.append(self._words(entry))
                count += len(rows[-1])
        self._longest = max(self._longest, count)

        def spelled(words: list[str | Label]) -> str:
            each = (w if isinstance(w, str) else f"CALL(JUMP, {positions[w]}, 1)" for w in words)
            return f"{', '.join(each)},"

        lines = (f"    {row if isinstance(row, str) else spelled(row)}\n" for row in rows)
        self._tables.append(f"static const word {table}[] = {{\n{''.join(lines)}    END\n}};\n")

    def source(self, headers: Iterable[str], entry_points: str) -> str:
        """The C file that holds the tables and runs them."""
        space_bits = (_FIXED_SPACES + self._inputs + self._outputs - 1).bit_length()
        largest = max(
            max(self._largest_offset, self.weights.nbytes) << space_bits,
            self._longest << _DESCRIPTOR_SHIFT,
        )
        stems = [*headers, *(kernel_stem(self.name, kernel) for kernel in self.kernels)]
        return filled(
            "steps.c",
            self.name,
            includes="\n".join(["#include <stddef.h>", "", *(f'#include "{s}.h"' for s in stems)]),
            kernels=", ".join(
                ["STOP", "JUMP", *(f"RUN_{kernel.upper()}" for kernel in self.kernels)]
            ),
            descriptors="\n".join(map(self._descriptor_table, self.kernels)),
            word="uint64_t" if largest >> 32 else "uint32_t",
            input_count=self._inputs,
            space_bits=space_bits,
            tables="\n".join(self._tables),
            cases="\n".join(map(self._case, self.kernels)),
            entry_points=entry_points.rstrip(),
        )

    def _words(self, call: Call | Jump) -> list[str | Label]:
        if isinstance(call, Jump):
            return [call.to, self._place(call.unless)]
        known = self._descriptors.setdefault(call.kernel, {})
        index = known.setdefault(initialiser(call.fields), len(known))
        tensors = list(call.tensors)
        while tensors[-1] is None:
            tensors.pop()
        head = f"CALL(RUN_{call.kernel.upper()}, {index}, {len(tensors)})"
        return [head, *map(self._place, tensors)]

    def _place(self, operand: Operand | None) -> str:
        if operand is None:
            return "NONE"
        base, offset = operand.base, operand.byte_offset
        if isinstance(base, Constant):
            member = f"c{self.weights.member(base).index}"
            return f"WEIGHT_AT({member}, {offset})" if offset else f"WEIGHT({member})"
        self._largest_offset = max(self._largest_offset, offset)
        index = f"{base.index}, " if base.space in (Space.INPUT, Space.OUTPUT) else ""
        return f"{base.space.name}({index}{offset})"

    def _descriptor_table(self, kernel: str) -> str:
        entries = (wrapped(f"[{i}]={text},", 4) for text, i in self._descriptors[kernel].items())
        head = f"static const struct {kernel_stem(self.name, kernel)} {kernel}[] = {{"
        return "\n".join([head, *entries, "};", ""])

    def _case(self, kernel: str) -> str:
        call = f"{kernel_stem(self.name, kernel)}(&{kernel}[head >> {_DESCRIPTOR_SHIFT}], tensors)"
        return f"    case RUN_{kernel.upper()}: return {call};"


def _flattened(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each stage that does anything, followed by its own entries."""
    for entry in entries:
        if not isinstance(entry, Stage):
            yield entry
        elif entry.calls:
            yield entry
            yield from _flattened(entry.calls)

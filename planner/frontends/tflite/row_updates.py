"""Finding where a loop writes one row of a stack, as the converter spells that.

Keras's recurrent layers collect their outputs so: the rows before row `i` are sliced off, and
those after it, and the two are joined around the new row. Both slices change size in each round,
so no plan could hold them, but the whole is a plain write.
"""

from collections import Counter
from dataclasses import dataclass

from ir.build.builder import values_of
from ir.graph import Tensor
from ir.ops.indexing import ScatterND
from planner.formats.tflite.file import ABSENT, options_of
from planner.frontends.tflite.scope import Context, Scope


@dataclass(frozen=True)
class RowUpdate:
    """Tensors and operators, by their indices in the subgraph."""

    stack: int
    position: int
    slices: tuple[int, int]

    def convert(self, context: Context) -> Tensor:
        position = context.reshaped(context.scope.read(self.position), (1, 1))
        stack = context.scope.read(self.stack)
        return context.compute(ScatterND(), stack, position, context.operand(1))


def find_row_updates(scope: Scope) -> dict[int, RowUpdate]:
    """By the index of the CONCATENATION."""
    finder = _Finder(scope)
    found = {n: finder.update(n) for n in range(len(scope.subgraph.operators))}
    return {n: update for n, update in found.items() if update}


class _Finder:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.operators = scope, scope.subgraph.operators
        self.producers = {index: n for n, op in enumerate(self.operators) for index in op.outputs}
        read = (index for op in self.operators for index in op.inputs)
        self.uses = Counter((*read, *scope.subgraph.outputs))

    def update(self, number: int) -> RowUpdate | None:
        join = self.operators[number]
        parts = self._operands(join.outputs[0], "CONCATENATION", 3) if join.outputs else ()
        if not parts or options_of(join, "ConcatenationOptions").axis:
            return None
        first, row, last = parts
        head, tail = self._operands(first, "SLICE", 3), self._operands(last, "SLICE", 3)
        if not head or not tail or head[0] != tail[0] or self.uses[first] + self.uses[last] != 2:
            return None
        position, after = self._leading(head[2], -1), self._leading(tail[1], 0)
        step = self._operands(after, "ADD", 2)
        is_next = step[:1] == (position,) and self._holds(step[1], 1)
        is_row = self.scope.declared(row).shape[:1] == (1,)
        if not (is_next and is_row and self._holds(head[1], 0) and self._holds(tail[2], -1)):
            return None
        return RowUpdate(head[0], position, (self.producers[first], self.producers[last]))

    def _operands(self, index: int, builtin: str, count: int) -> tuple[int, ...]:
        """Those of the tensor's producer, if that is such an operator."""
        if index not in self.producers:
            return ()
        operator = self.operators[self.producers[index]]
        is_such = self.scope.file.builtin(operator) == builtin and ABSENT not in operator.inputs
        return tuple(operator.inputs) if is_such and len(operator.inputs) == count else ()

    def _leading(self, index: int, rest: int) -> int:
        """The scalar that a vector starts with, if all its other elements are `rest`."""
        parts = self._operands(index, "CONCATENATION", 2)
        if not parts or not self._holds(parts[1], rest):
            return ABSENT
        scalar = self._operands(parts[0], "RESHAPE", 2) or self._operands(
            parts[0], "EXPAND_DIMS", 2
        )
        return scalar[0] if scalar else ABSENT

    def _holds(self, index: int, value: int) -> bool:
        is_constant = self.scope.file.has_data(self.scope.tables[index])
        return is_constant and bool((values_of(self.scope.read(index)) == value).all())

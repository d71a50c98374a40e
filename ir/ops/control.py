"""Operators that run sub-graphs. A sub-graph is closed: what it captures is an operand."""

from dataclasses import dataclass
from typing import ClassVar

from ir.dims import Dim, Symbol, upper
from ir.dtypes import DType
from ir.graph import Graph, Tensor
from ir.op import Op, Types, require
from ir.rewrite import symbols_in
from ir.types import TensorType

COUNT = TensorType(DType.INT64, ())
"""The usual type of a loop's count and iteration."""

_CONDITION_RULE = "its condition must be one bool"


@dataclass(frozen=True)
class If(Op):
    """Operands: a condition of one element, and then the inputs that both branches take."""

    then_body: Graph
    else_body: Graph

    def infer(self, operands: Types) -> Types:
        require(_starts_with(operands, DType.BOOL), _CONDITION_RULE)
        results = _results_of(self.then_body, operands[1:])
        _require_same(_results_of(self.else_body, operands[1:]), results, "its else branch gives")
        return results

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return max(self.then_body.multiply_accumulates, self.else_body.multiply_accumulates)


@dataclass(frozen=True)
class Expect(Op):
    """Fails the run with `problem` unless a condition is `value`. Its result is the condition."""

    value: bool
    problem: str

    has_effects: ClassVar[bool] = True

    def infer(self, operands: Types) -> Types:
        require(len(operands) == 1 and _starts_with(operands, DType.BOOL), _CONDITION_RULE)
        return operands


@dataclass(frozen=True)
class Loop(Op):
    """Runs its body until a count is reached or a condition is false.

    Operands: the int64 count, the first condition, the `carried` values, and the captured ones.
    The body takes the iteration (one int64), the carried values and the captured ones. It
    gives the next condition, the next carried values, and one row of each stack.
    Results: the last carried values, and the stacks, with zeros in the rows that weren't reached.
    """

    body: Graph
    carried: int
    stack_rows: Dim = 0
    """The most iterations, if the body gives rows."""

    def infer(self, operands: Types) -> Types:
        require(0 <= self.carried <= len(operands) - 2, "it needs a count and a condition first")
        require(_starts_with(operands, DType.INT64), "its count must be one int64")
        require(_starts_with(operands[1:], DType.BOOL), _CONDITION_RULE)
        iteration = _types(self.body.inputs[:1])
        require(_starts_with(iteration, DType.INT64), "its body must take the iteration first")
        given = _results_of(self.body, (*iteration, *operands[2:]))
        require(_starts_with(given, DType.BOOL), "its body must give a condition first")
        return _carried_and_stacked(operands[2 : 2 + self.carried], given[1:], self.stack_rows)

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return self.body.multiply_accumulates


@dataclass(frozen=True)
class Scan(Op):
    """Runs its body once for each row of the `scanned` operands.

    Operands: the `carried` values, the scanned ones, and the captured ones. The body takes the
    same, with one row of each scanned one. It gives the next carried values, and one row of each
    stack. Results: the last carried values, and the stacks.
    """

    body: Graph
    carried: int
    scanned: int

    def infer(self, operands: Types) -> Types:
        end = self.carried + self.scanned
        require(0 <= self.carried < end <= len(operands), "it needs an operand to scan")
        carried, scanned = operands[: self.carried], operands[self.carried : end]
        lengths = {each.shape[:1] for each in scanned}
        require(len(lengths) == 1 and () not in lengths, "what it scans must have equal first axes")
        _require_addressable(scanned)
        rows = tuple(each.with_shape(each.shape[1:]) for each in scanned)
        given = _results_of(self.body, (*carried, *rows, *operands[end:]))
        return _carried_and_stacked(carried, given, scanned[0].shape[0])

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return self.body.multiply_accumulates * upper(operands[self.carried].shape[0])


def measured_within(graph: Graph) -> list[Symbol]:
    """The dimensions that the graph's nodes measure, at any depth."""
    return [dim for node in graph.all_nodes() for dim in node.op.measured_dims()]


def _starts_with(types: Types, dtype: DType) -> bool:
    """Whether the first is a single element of this dtype."""
    return bool(types) and types[0].dtype is dtype and types[0].size == 1


def _results_of(body: Graph, given: Types) -> Types:
    _require_same(_types(body.inputs), given, f"its body {body.name} takes")
    results = _types(body.outputs)
    if not all(result.is_static for result in results):
        require(
            not {*symbols_in(results)} & {*measured_within(body)},
            f"an output of its body {body.name} has a shape that depends on data inside it",
        )
    return results


def _carried_and_stacked(carried: Types, given: Types, rows: Dim) -> Types:
    _require_same(given[: len(carried)], carried, "its body carries")
    stacked = given[len(carried) :]
    _require_addressable(stacked)
    return (*carried, *(row.with_shape((rows, *row.shape)) for row in stacked))


def _require_addressable(stacks: Types) -> None:
    require(
        not any(each.dtype.is_packed for each in stacks), "a packed tensor has no rows; cast it"
    )


def _require_same(actual: Types, expected: Types, subject: str) -> None:
    require(
        actual == expected,
        f"{subject} ({', '.join(map(str, actual))}), not ({', '.join(map(str, expected))}). "
        "The dtypes, shapes and quantisations must be the same",
    )


def _types(tensors: tuple[Tensor, ...]) -> Types:
    return tuple(tensor.type for tensor in tensors)

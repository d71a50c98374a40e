"""A tiled region: a loop whose size doesn't depend on its number of trips.

The body holds the region's operators, whole, and the loop computes what the body would. Its paces
and rings only say in which pieces that is done, and how little of each tensor is held meanwhile.
"""

from dataclasses import dataclass
from typing import Literal, TypeVar

from ir.cuts import Cut, Reach
from ir.graph import Graph, Node
from ir.op import Op, Types, ViewOp, require
from ir.pieces import Division, divide, is_divisible, part_type
from ir.types import TensorType

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Pace:
    """How the positions `[start, stop)` of an axis are taken in `count` pieces.

    The first piece stops at `second`, each later one `step` further on, and the last at `stop`, so
    only the two at the ends can have other sizes. Piece `j` runs in trip `delay + j * every`.
    """

    axis: int
    """Of the result, or if `summed`, which of the operator's sums."""
    count: int
    step: int
    start: int
    second: int
    stop: int
    delay: int = 0
    every: int = 1
    again: int = 0
    """A piece begins this far before the end of the one before, so some work is done again."""
    summed: bool = False
    """The pieces are ranges of a sum, and add to the result."""

    def span(self, piece: int) -> tuple[int, int]:
        stop = self.second + piece * self.step
        start = max(stop - self.step - self.again, self.start) if piece else self.start
        return start, self.stop if piece == self.count - 1 else min(stop, self.stop)

    def trip(self, piece: int) -> int:
        return self.delay + piece * self.every

    @property
    def last_trip(self) -> int:
        return self.trip(self.count - 1)

    def through(self, reach: Reach, length: int) -> "Pace":
        """The windows that the pieces read of an operand, which has `length` positions."""
        step = self.step * reach.stride // reach.divisor
        second = reach.stop(self.second)
        return Pace(
            reach.axis,
            self.count,
            step,
            max(reach.start(self.start), 0),
            second,
            min(reach.stop(self.stop), length),
            self.delay,
            self.every,
            second - step - reach.start(self.second - self.step - self.again),
        )


@dataclass(frozen=True, slots=True)
class Ring:
    """The room for a tensor that is never whole. Its pieces go round it, `pieces` to a lap.

    No kernel sees a window wrap. There are `before` more positions in front of the lap and `after`
    behind it, and between two laps the ring turns: its last `before + after` positions are moved
    to its start. With one piece to a lap that is a line buffer, and with nothing before or after,
    a delay line that copies nothing.
    """

    pieces: int = 1
    before: int = 0
    after: int = 0
    turns: Literal["never", "late", "early"] = "never"
    """Just before a lap's first piece is computed, or as soon as its last has been read. That
    decides which end of the room is idle in between."""

    def positions(self, pace: Pace) -> int:
        return self.before + self.pieces * pace.step + self.after

    def origin(self, pace: Pace, lap: int) -> int:
        """The position that is at the start of the room during a lap."""
        return pace.second + (lap * self.pieces - 1) * pace.step - self.before

    @property
    def keeps_rows(self) -> bool:
        """Whether it holds more than the newest piece. Each position is then one run of bytes."""
        return self.pieces > 1 or self.turns != "never"


@dataclass(frozen=True)
class Tiled(Op):
    """In each of `trips`, the nodes of the body take turns, and those that are due run a piece."""

    body: Graph
    trips: int
    paces: tuple[Pace | None, ...]
    """For each node of the body. None for a view, through which others read."""
    rings: tuple[Ring | None, ...]
    """For the result of each node. None for a view, and for an output of the body."""
    outermost: tuple[int, ...]
    """For each input and then each output of the body, the axis that the loop's own operand or
    result has first. With the cut axis first, what the loop has finished with is one run of bytes.
    """

    def infer(self, operands: Types) -> Types:
        body = self.body
        ends = [each.type for each in (*body.inputs, *body.outputs)]
        require(
            len(ends) == len(self.outermost)
            and all(
                0 <= axis < (t.rank or 1) for t, axis in zip(ends, self.outermost, strict=True)
            ),
            "it needs an outermost axis for each input and output of its body",
        )
        types = tuple(
            each.with_shape(with_axis_first(each.shape, axis))
            for each, axis in zip(ends, self.outermost, strict=True)
        )
        count = len(body.inputs)
        require(operands == types[:count], "its operands must have the types of its body's inputs")
        require(
            len(body.nodes) == len(self.paces) == len(self.rings),
            "it needs a pace and a ring, or none, for each node of its body",
        )
        require(
            len(set(body.outputs)) == len(body.outputs) > 0
            and all(each in body.producers for each in body.outputs),
            "its body must compute each of its outputs",
        )
        for step, node in enumerate(body.nodes):
            require(is_divisible(node), f"{node.label} can't run in pieces")
            self._check(step, node)
        return types[count:]

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        total = 0
        for step, (node, pace) in enumerate(zip(self.body.nodes, self.paces, strict=True)):
            whole = node.multiply_accumulates
            if pace and whole:
                total += whole * positions_computed(pace) // self.division(step).cut.length
        return total

    def division(self, step: int) -> Division:
        """How a node that has a pace is cut."""
        node, pace = self.body.nodes[step], self.paces[step]
        assert pace is not None
        division = divide(node, None if pace.summed else pace.axis, _cut(node, pace))
        require(division is not None, f"{node.label} can't be cut along {pace.axis}")
        assert division is not None
        return division

    def _check(self, step: int, node: Node) -> None:
        pace, ring, label = self.paces[step], self.rings[step], node.label
        is_output = node.results[0] in self.body.outputs
        if pace is None:
            is_view = isinstance(node.op, ViewOp) and not node.operands[0].is_constant
            require(is_view and not is_output and ring is None, f"{label} needs a pace")
            return
        division = self.division(step)
        cut = division.cut
        require(
            min(pace.count, pace.step, pace.every) > 0 <= pace.delay
            and pace.last_trip < self.trips,
            f"the pieces of {label} don't fit in its trips",
        )
        (_, first_stop), (last_start, _) = pace.span(0), pace.span(pace.count - 1)
        edges = (pace.start, pace.step, pace.second, pace.again)
        require(
            0 <= pace.start < first_stop
            and last_start < pace.stop <= cut.length
            and pace.step + pace.again > 0
            and division.first_stop <= first_stop
            and last_start <= division.last_start
            and not any(each % cut.grain for each in edges)
            and (pace.stop == cut.length or pace.stop % cut.grain == 0)
            and all(pace.step * r.stride % r.divisor == 0 for r in cut.reads if r),
            f"{label} can't be cut into those pieces",
        )
        is_whole = (pace.start, pace.stop) == (0, cut.length) and pace.again >= 0
        require(is_whole or not is_output, f"some of {node.results[0].name} is never computed")
        require((ring is None) == is_output, f"{label} needs a ring unless it gives an output")
        if pace.summed:
            is_plain = node.op.finish(node.operand_types, node.results[0].type) is None
            require(is_output and is_plain and not pace.again, f"{label} can't keep its totals")
        if ring is not None:
            spare = min(ring.before, ring.after) if ring.keeps_rows else ring.after
            require(ring.pieces > 0 <= spare and ring.positions(pace) > 0, f"{label} has no room")


@dataclass(frozen=True)
class Nested(Tiled):
    """The same loop for each of `count` equal shares of its operands, in a loop that cuts it."""

    count: int
    axes: tuple[int | None, ...]
    """Along which each operand, and then the one result, is shared out. None if read whole."""

    def infer(self, operands: Types) -> Types:
        ends = [each.type for each in (*self.body.inputs, *self.body.outputs)]
        require(
            len(ends) == len(self.axes) == len(operands) + 1
            and all(a is None or 0 <= a < t.rank for t, a in zip(ends, self.axes, strict=True))
            and self.axes[-1] is not None
            and self.count > 1
            and not any(self.outermost),
            "it needs an axis for its result, and one or none for each operand",
        )
        super().infer(tuple(ends[:-1]))
        wholes = tuple(
            each if axis is None else part_type(each, axis, 0, each.static_shape[axis] * self.count)
            for each, axis in zip(ends, self.axes, strict=True)
        )
        require(operands == wholes[:-1], "its operands must hold its body's inputs, so many times")
        return wholes[-1:]

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return self.count * super().multiply_accumulates(operands, results)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        if axis != self.axes[-1]:
            return None
        grain = result.static_shape[axis] // self.count
        reads = (
            None if own is None else Reach.scaled(own, each.static_shape[own] // self.count, grain)
            for each, own in zip(operands, self.axes, strict=False)
        )
        return Cut(result.static_shape[axis], tuple(reads), grain)

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        require((stop - start) * self.count == result.shape[axis], "it runs one share at a time")
        return Tiled(self.body, self.trips, self.paces, self.rings, self.outermost)


def with_axis_first(axes: tuple[_T, ...], axis: int) -> tuple[_T, ...]:
    return (*axes[axis : axis + 1], *axes[:axis], *axes[axis + 1 :])


def positions_computed(pace: Pace) -> int:
    """Those that are computed more than once count as often."""
    total = pace.stop - pace.start + (pace.count - 1) * pace.again
    # The overlap of two pieces is cut short only near the ends.
    near = min(pace.again // pace.step + 2, pace.count) if pace.again > 0 else 0
    for piece in {*range(1, near), *range(max(pace.count - near, 1), pace.count)}:
        total -= pace.again - (pace.span(piece - 1)[1] - pace.span(piece)[0])
    return total


def _cut(node: Node, pace: Pace) -> Cut | None:
    operands, (result,) = node.operand_types, node.result_types
    if pace.summed:
        sums = node.op.sums(operands)
        return sums[pace.axis] if 0 <= pace.axis < len(sums) else None
    return node.op.cut(operands, result, pace.axis) if 0 <= pace.axis < result.rank else None

"""Following a window's movement through a graph.

When the window moves on by a hop, a position of a later tensor takes the value that the position a
hop after it had. That fails for positions that padding at the window's ends can reach.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from ir.build.builder import values_of
from ir.errors import InputError
from ir.graph import Graph, Node, Tensor
from ir.names import brief
from ir.ops.views import Slice
from ir.pieces import Division, divide
from passes.plan import Slide

_LISTED_HOPS = 4


@dataclass(frozen=True)
class Flow:
    """How one tensor moves with the window."""

    axis: int
    hop: Fraction
    steady: range
    """The positions whose values only move."""


@dataclass
class Flows:
    of: dict[Tensor, Flow]
    divisions: dict[Node, Division] = field(default_factory=dict)
    """For the nodes whose results move."""
    stops: dict[Tensor, str] = field(default_factory=dict)
    """For those that depend on a window and don't move with it, what first stopped it."""


def find_flows(graph: Graph, slides: Mapping[Tensor, Slide]) -> Flows:
    """Raises `InputError` unless every tensor moves by whole positions."""
    flows = Flows(
        {
            tensor: Flow(each.axis, Fraction(each.hop), range(tensor.type.static_shape[each.axis]))
            for tensor, each in slides.items()
        }
    )
    for node in graph.nodes:
        stopped = next((flows.stops[t] for t in node.operands if t in flows.stops), None)
        if stopped is None and node.results and any(each in flows.of for each in node.operands):
            problem = _follow(node, flows)
            stopped = problem and f"{source_label(node)} {problem}"
        if stopped:
            flows.stops.update(dict.fromkeys(node.results, stopped))
    _require_whole_hops(flows, slides)
    return flows


def source_label(node: Node) -> str:
    """By its name in the user's model, whatever rewrites have called its result."""
    return brief(f"{node.op.kind} {node.name or node.results[0].itself.tensor}")


def _follow(node: Node, flows: Flows) -> str | None:
    """Record how the node's result moves, or say why it doesn't."""
    for operand in node.operands:
        if not operand.is_constant and operand not in flows.of:
            return f"also reads {brief(operand.name)}, which doesn't slide"
    division = _division(node, flows)
    if division is None or division.axis is None:
        return "takes one position" if _takes_one(node, flows) else "reads the whole window"
    cut, hops = division.cut, set()
    if not cut.is_uniform:
        return "treats each position in its own way"
    positions = np.arange(cut.length)
    is_steady = np.ones(cut.length, bool)
    for operand, reach in zip(node.operands, cut.reads, strict=True):
        if reach is None:
            continue
        flow = flows.of.get(operand)
        if flow is None and not _is_uniform(operand, reach.axis):
            return f"has other values of {brief(operand.name)} at each position"
        steady = flow.steady if flow else range(operand.type.static_shape[reach.axis])
        is_steady &= reach.start(positions) >= steady.start
        is_steady &= reach.stop(positions + 1) <= steady.stop
        hops |= {flow.hop * reach.divisor / reach.stride} if flow else set()
    if len(hops) > 1:
        return "has operands that move at different rates"
    found = np.flatnonzero(is_steady).tolist() or [0]
    steady = range(-(-found[0] // cut.grain) * cut.grain, (found[-1] + 1) // cut.grain * cut.grain)
    if len(steady) <= cut.grain:
        return "is changed by padding at almost every position"
    flows.of[node.results[0]] = Flow(division.axis, hops.pop(), steady)
    flows.divisions[node] = division
    return None


def _takes_one(node: Node, flows: Flows) -> bool:
    flow = flows.of.get(node.operands[0])
    return flow is not None and isinstance(node.op, Slice) and node.op.sizes[flow.axis] == 1


def _division(node: Node, flows: Flows) -> Division | None:
    """Along the axis of the result that follows those on which its operands move."""
    tensors = (*node.operands, *node.results)
    if len(node.results) != 1 or node.bodies or not all(each.type.is_static for each in tensors):
        return None
    result = node.results[0].type
    for axis in range(result.rank):
        division = divide(node, axis, node.op.cut(node.operand_types, result, axis))
        if division and all(
            reach is not None and reach.axis == flows.of[operand].axis
            for operand, reach in zip(node.operands, division.cut.reads, strict=True)
            if operand in flows.of
        ):
            return None if result.quantisation and result.quantisation.axis == axis else division
    return None


def _is_uniform(constant: Tensor, axis: int) -> bool:
    values, quantisation = values_of(constant), constant.type.quantisation
    is_scaled = quantisation is not None and quantisation.axis == axis
    return not is_scaled and bool((values == values.take([0], axis)).all())


def _require_whole_hops(flows: Flows, slides: Mapping[Tensor, Slide]) -> None:
    counts = {
        node: flows.of[node.results[0]].hop / division.cut.grain
        for node, division in flows.divisions.items()
    }
    culprit = next((node for node, count in counts.items() if count.denominator > 1), None)
    if culprit is None:
        return
    # The least factor by which all the hops can be scaled, so that every count is whole.
    every = [*counts.values(), *(flows.of[tensor].hop for tensor in slides)]
    factor = Fraction(
        math.lcm(*(each.denominator for each in every)),
        math.gcd(*(each.numerator for each in every)),
    )
    tensor, slide = next(iter(slides.items()))
    unit, length = int(slide.hop * factor), tensor.type.static_shape[slide.axis]
    hops = range(unit, length + 1, unit)
    listed = ", ".join(map(str, hops[:_LISTED_HOPS])) + " and so on" * (len(hops) > _LISTED_HOPS)
    others = ", with the other inputs' hops in proportion" * (len(slides) > 1)
    remedy = f"Use a multiple of {unit}{others}: {listed}." if hops else "No hop within it does."
    raise InputError(
        f"a hop of {slide.hop} along axis {slide.axis} of {brief(tensor.name)} doesn't suit the "
        f"model's strides: {source_label(culprit)} would move by a part of a position. {remedy}"
    )

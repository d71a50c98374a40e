"""Slice: a view if its ends are known, and otherwise a gather of a length that each run finds."""

from ir.dims import Dim, ceildiv, upper
from ir.dtypes import DType
from ir.graph import Tensor
from ir.op import require
from ir.ops.elementwise import Add, Div, Less, Max, Min, Mul, Sub, Where
from ir.ops.indexing import Leading
from ir.ops.movement import Gather, Range
from ir.ops.views import Slice, clamped_range
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context, normalise_axes
from planner.frontends.onnx.registry import converts


@converts("Slice")
def slice_(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    if node.has(1) and not (node.is_known(1) and node.is_known(2)):
        ends = [g.cast(node.operand(index), DType.INT64) for index in (1, 2)]
        require(ends[0].type.rank == 1 and ends[0].type == ends[1].type, "its lists differ")
        for entry, (axis, step) in enumerate(_axes(node, ends[0].type.static_shape[0])):
            begin, end = (g.pick(each, 0, entry) for each in ends)
            x = g.apply(Gather(axis), x, _measured_range(g, x.type.shape[axis], begin, end, step))
        return x
    firsts = node.dims(1) if node.has(1) else node.integers("starts")
    lasts = node.dims(2) if node.has(2) else node.integers("ends")
    starts: list[Dim] = [0] * x.type.rank
    sizes, steps = list(x.type.shape), [1] * x.type.rank
    for (axis, step), first, last in zip(_axes(node, len(firsts)), firsts, lasts, strict=True):
        starts[axis], sizes[axis] = clamped_range(x.type.shape[axis], first, last, step)
        steps[axis] = step if upper(sizes[axis]) > 1 else 1
    return g.apply(Slice(tuple(starts), tuple(sizes), () if set(steps) <= {1} else tuple(steps)), x)


def _axes(node: Context, count: int) -> list[tuple[int, int]]:
    """Each sliced axis, with its step."""
    rank = node.operand(0).type.rank
    require(count <= rank, "it has more starts than its data has axes")
    axes = normalise_axes(node.listed("axes", 3) or range(count), rank)
    steps = node.ints(4) if node.has(4) else (1,) * count
    require(len(axes) == len(steps) == count, "its lists differ in length")
    require(0 not in steps, "a step can't be zero")
    return list(zip(axes, steps, strict=True))


def _measured_range(g: Builder, dim: Dim, begin: Tensor, end: Tensor, step: int) -> Tensor:
    """The indices of `clamped_range`, computed at run time."""
    step = max(-upper(dim) - 1, min(step, upper(dim) + 1))

    def clamped(at: Tensor, low: int) -> Tensor:
        at = g.apply(Where(), g.apply(Less(), at, 0), g.apply(Add(), at, g.dim_values(dim)), at)
        return g.apply(Min(), g.apply(Max(), at, low), g.dim_values(dim if step > 0 else dim - 1))

    begin, end = clamped(begin, 0), clamped(end, 0 if step > 0 else -1)
    span = g.apply(Max(), g.apply(Mul(), g.apply(Sub(), end, begin), 1 if step > 0 else -1), 0)
    count = g.apply(Div(), g.apply(Add(), span, abs(step) - 1), abs(step))
    most = ceildiv(dim, abs(step))
    indices = g.apply(Add(), g.apply(Range(most, 0, step)), begin)
    return g.emit(Leading(g.measured("count", most)), count, indices)[0]

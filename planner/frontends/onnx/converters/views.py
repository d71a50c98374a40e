"""Operators that pick, rearrange or join elements."""

from collections.abc import Sequence
from typing import Literal, get_args

from ir.dims import Dim, Shape, ceildiv, fixed, lower, maximum, minimum, product, upper
from ir.dtypes import DType
from ir.graph import Tensor
from ir.op import broadcast_shapes, require
from ir.ops.elementwise import Add, Div, Less, Max, Min, Mul, Sub, Where
from ir.ops.indexing import Leading
from ir.ops.movement import Gather, Pad, Range
from ir.ops.views import Slice, Split, clamped_range
from planner.frontends.onnx.builder import Builder, Value
from planner.frontends.onnx.context import Context, normalise_axes
from planner.frontends.onnx.registry import converts

_PadMode = Literal["constant", "reflect", "edge", "wrap"]
_PAD_MODES: tuple[_PadMode, ...] = get_args(_PadMode)


@converts("Identity")
def identity(node: Context, g: Builder) -> Sequence[Value | None]:
    return node.values


@converts("Reshape")
def reshape(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    shape = list(node.dims(1))
    if not node.flag("allowzero", False):
        shape = [x.type.shape[axis] if dim == 0 else dim for axis, dim in enumerate(shape)]
    if -1 in shape:
        others = [dim for dim in shape if dim != -1]
        require(len(others) == len(shape) - 1 and 0 not in others, f"{shape} is ambiguous")
        shape[shape.index(-1)] = x.type.size // product(others)
    return g.reshape(x, shape)


@converts("Flatten")
def flatten(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    rank = x.type.rank
    return g.flatten(x, rank if node.integer("axis") == rank else node.axis(rank))


@converts("Squeeze")
def squeeze(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    shape, axes = x.type.shape, node.listed("axes", 1)
    if not axes:
        # Whether a bounded dimension goes would depend on its value, which `fixed` refuses.
        axes = tuple(a for a, dim in enumerate(shape) if lower(dim) <= 1 and fixed(dim) == 1)
    axes = normalise_axes(axes, len(shape))
    require(all(shape[axis] == 1 for axis in axes), f"axes {list(axes)} of {x.type} aren't all 1")
    return g.reshape(x, (dim for axis, dim in enumerate(shape) if axis not in axes))


@converts("Unsqueeze")
def unsqueeze(node: Context, g: Builder) -> Tensor:
    x, axes = node.operand(0), node.listed("axes", 1) or ()
    shape = list(x.type.shape)
    for axis in sorted(normalise_axes(axes, len(shape) + len(axes))):
        shape.insert(axis, 1)
    return g.reshape(x, shape)


@converts("Transpose")
def transpose(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    return g.transpose(x, node.integers("perm", range(x.type.rank)[::-1]))


@converts("Expand")
def expand(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    return g.broadcast(x, broadcast_shapes(x.type.shape, node.dims(1)))


@converts("Tile")
def tile(node: Context, g: Builder) -> Tensor:
    x, repeats = node.operand(0), node.dims(1)
    require(len(repeats) == x.type.rank, "it needs a count for each axis")
    axes = list(zip(repeats, x.type.shape, strict=True))
    spaced = g.reshape(x, (each for _, dim in axes for each in (1, dim)))
    repeated = g.broadcast(spaced, (each for axis in axes for each in axis))
    return g.reshape(repeated, (count * dim for count, dim in axes))


@converts("Concat")
def concat(node: Context, g: Builder) -> Tensor:
    return g.concat(node.operands(), node.axis(node.operand(0).type.rank))


@converts("Split")
def split(node: Context, g: Builder) -> Sequence[Tensor]:
    x, count = node.operand(0), len(node.outputs)
    axis = node.axis(x.type.rank)
    sizes: Shape = node.dims(1) if node.has(1) else node.integers("split", ())
    if not sizes:
        require(node.integer("num_outputs", count) == count, "num_outputs is not its output count")
        whole = x.type.shape[axis]
        ends = [minimum(ceildiv(whole, count) * part, whole) for part in range(count)]
        sizes = tuple(b - a for a, b in zip(ends, [*ends[1:], whole], strict=True))
    require(len(sizes) == count, "it needs a size for each output")
    return g.apply_many(Split(axis, sizes), x)


@converts("Pad")
def pad(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    rank = x.type.rank
    amounts = node.dims(1) if node.has(1) else node.integers("pads")
    axes = normalise_axes(node.ints(3) if node.has(3) else range(rank), rank)
    require(len(amounts) == 2 * len(axes), "it needs two amounts for each axis")
    before: list[Dim] = [0] * rank
    after = before.copy()
    for axis, first, last in zip(axes, amounts, amounts[len(axes) :], strict=False):
        x, before[axis], after[axis] = _cropped(g, x, axis, first, last)
    mode = node.choice("mode", _PAD_MODES)
    if mode == "constant" and node.has(2) and not node.operand(2).is_constant:
        return _pad_with(g, x, before, after, g.reshape(node.operand(2), ()))
    has_value = mode == "constant" and node.has(2) and node.operand(2).type.size != 0
    value = node.scalar(2) if has_value else node.number("value", 0)
    if x.type.dtype.is_object:
        return _pad_with(g, x, before, after, g.constant(value or "", x.type.dtype))
    number = float(value) if x.type.dtype.is_float else int(value)
    return g.apply(Pad(tuple(before), tuple(after), mode, number), x)


def _cropped(g: Builder, x: Tensor, axis: int, first: Dim, last: Dim) -> tuple[Tensor, Dim, Dim]:
    """Apply the amounts that are negative, and return what is still to be added."""
    dim = x.type.shape[axis]
    start, stop = maximum(-first, 0), dim + minimum(last, 0)
    if upper(stop - start) < 0:
        # The cut goes on into what is added at the other end.
        return g.slice(x, axis, 0, 0), 0, dim + first + last
    return g.slice(x, axis, start, stop), maximum(first, 0), maximum(last, 0)


def _pad_with(
    g: Builder, x: Tensor, before: Sequence[Dim], after: Sequence[Dim], value: Tensor
) -> Tensor:
    """Padding with a value that `Pad` can't hold."""
    for axis, amounts in enumerate(zip(before, after, strict=True)):
        shape = x.type.shape
        ends = [
            [g.broadcast(value, (*shape[:axis], amount, *shape[axis + 1 :]))] if amount else []
            for amount in amounts
        ]
        x = g.concat([*ends[0], x, *ends[1]], axis)
    return x


@converts("DepthToSpace")
def depth_to_space(node: Context, g: Builder) -> Tensor:
    x, size = node.operand(0), node.integer("blocksize")
    batch, depth, height, width = x.type.shape
    channels = depth // (size * size)
    if node.choice("mode", ("DCR", "CRD"), "DCR") == "DCR":
        x = g.transpose(
            g.reshape(x, (batch, size, size, channels, height, width)), (0, 3, 4, 1, 5, 2)
        )
    else:
        x = g.transpose(
            g.reshape(x, (batch, channels, size, size, height, width)), (0, 1, 4, 2, 5, 3)
        )
    return g.reshape(x, (batch, channels, height * size, width * size))


@converts("SpaceToDepth")
def space_to_depth(node: Context, g: Builder) -> Tensor:
    x, size = node.operand(0), node.integer("blocksize")
    batch, channels, height, width = x.type.shape
    x = g.reshape(x, (batch, channels, height // size, size, width // size, size))
    is_depth_first = node.choice("mode", ("DCR", "CRD"), "DCR") == "DCR"
    x = g.transpose(x, (0, 3, 5, 1, 2, 4) if is_depth_first else (0, 1, 3, 5, 2, 4))
    return g.reshape(x, (batch, channels * size * size, height // size, width // size))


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

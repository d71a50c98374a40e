"""Operators that pick, rearrange or join elements."""

from collections.abc import Sequence
from typing import Literal, get_args

from ir.dims import Dim, Shape, ceildiv, fixed, lower, maximum, minimum, product, upper
from ir.graph import Tensor
from ir.op import broadcast_shapes, require
from ir.ops.movement import Pad
from ir.ops.views import Split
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

"""TFLite's two kinds of padding and its fused activations, to our terms and back."""

from ir.dims import Shape, fixed_shape, maximum
from ir.errors import GraphError
from ir.ops.elementwise import Clip, Relu, Tanh, Unary
from ir.ops.spatial import Window

SAME, VALID = 0, 1

ACTIVATIONS: dict[int, Unary | None] = {
    0: None,
    1: Relu(),
    2: Clip(-1.0, 1.0),
    3: Clip(0.0, 6.0),
    4: Tanh(),
}


def padded_window(
    padding: int,
    spatial: Shape,
    size: tuple[int, ...],
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
) -> Window:
    zeros = (0,) * len(size)
    window = Window(size, strides, dilations, zeros, zeros)
    window.check(spatial)
    if padding not in (SAME, VALID):
        raise GraphError(f"padding {padding} is neither SAME nor VALID")
    if padding == VALID:
        return window
    totals = [
        maximum((dim - 1) // stride * stride + window.reach(axis) - dim, 0)
        for axis, (dim, stride) in enumerate(zip(spatial, strides, strict=True))
    ]
    before = tuple(total // 2 for total in totals)
    return Window(size, strides, dilations, before, tuple(n - n // 2 for n in totals))


def padding_of(window: Window, spatial: Shape) -> int | None:
    """The kind of padding that puts every window where this one is, if either does."""
    positions = window.positions(spatial)
    for padding in (VALID, SAME):
        stock = padded_window(padding, spatial, window.size, window.strides, window.dilations)
        fits = padding == SAME or all(
            window.reach(axis) <= dim for axis, dim in enumerate(fixed_shape(spatial))
        )
        if fits and stock.before == window.before and stock.positions(spatial) == positions:
            return padding
    return None

"""Operators that slide a window over one or more spatial axes."""

from dataclasses import dataclass
from typing import Literal

from ir.dims import Dim, Shape, product, upper
from ir.op import Op, Types, element_count, require, require_count
from ir.ops.elementwise import Unary
from ir.ops.epilogue import Product


@dataclass(frozen=True)
class Window:
    """How a window moves: one entry for each spatial axis. Padding is always explicit."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[Dim, ...]
    after: tuple[Dim, ...]

    @staticmethod
    def of(size: tuple[int, ...], stride: int = 1, padding: int = 0, dilation: int = 1) -> "Window":
        """A window that moves alike on every axis."""
        pads = (padding,) * len(size)
        return Window(size, (stride,) * len(size), (dilation,) * len(size), pads, pads)

    @property
    def rank(self) -> int:
        return len(self.size)

    def reach(self, axis: int) -> int:
        """How many input positions one window spans."""
        return (self.size[axis] - 1) * self.dilations[axis] + 1

    def check(self, spatial: Shape) -> None:
        entries = (self.size, self.strides, self.dilations, self.before, self.after)
        require(
            bool(spatial) and all(len(each) == len(spatial) for each in entries),
            f"its window must describe {len(spatial)} spatial axes, and at least one",
        )
        require(
            min(self.size + self.strides + self.dilations) >= 1
            and min(map(upper, self.before + self.after)) >= 0,
            "its window needs positive sizes, strides and dilations, and no negative padding",
        )

    def positions(self, spatial: Shape) -> Shape:
        """How many times the window fits along each axis of the padded input."""
        self.check(spatial)
        room = [
            dim + self.before[axis] + self.after[axis] - self.reach(axis)
            for axis, dim in enumerate(spatial)
        ]
        require(min(map(upper, room)) >= 0, "its window is larger than its padded input")
        return tuple(dim // stride + 1 for dim, stride in zip(room, self.strides, strict=True))


def split_image(shape: Shape, channels_last: bool) -> tuple[Dim, Dim, Shape]:
    """The batch, the channels and the spatial dimensions of an NCHW or NHWC shape."""
    require(len(shape) >= 3, "it needs a batch axis, a channel axis and a spatial axis")
    return (shape[0], shape[-1], shape[1:-1]) if channels_last else (shape[0], shape[1], shape[2:])


def join_image(batch: Dim, channels: Dim, spatial: Shape, channels_last: bool) -> Shape:
    return (batch, *spatial, channels) if channels_last else (batch, channels, *spatial)


@dataclass(frozen=True)
class Conv(Product):
    """The weights are laid out like the image: `[out, in / groups, *window]`, or with
    `channels_last`, `[out, *window, in / groups]`. A depthwise convolution has a group per input
    channel.
    """

    window: Window
    groups: int = 1
    channels_last: bool = False

    def channel_axis(self, rank: int) -> int:
        return rank - 1 if self.channels_last else 1

    def product_shape(self, a: Shape, b: Shape) -> Shape:
        batch, channels, spatial = split_image(a, self.channels_last)
        filters, group_channels, size = split_image(b, self.channels_last)
        require(size == self.window.size, "its weights don't have the size of its window")
        require(
            self.groups >= 1
            and group_channels * self.groups == channels
            and filters % self.groups == 0,
            f"its weights don't suit {channels} channels in {self.groups} group(s)",
        )
        return join_image(batch, filters, self.window.positions(spatial), self.channels_last)

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return element_count(results[0]) * upper(product(operands[1].shape[1:]))


@dataclass(frozen=True)
class ConvTranspose(Product):
    """The weights are `[in, out / groups, *window]`, or `[in, *window, out / groups]`.

    The window's padding is cut from the full result, and then `extra` positions are added to the
    end of each axis.
    """

    window: Window
    extra: tuple[int, ...]
    groups: int = 1
    channels_last: bool = False

    def channel_axis(self, rank: int) -> int:
        return rank - 1 if self.channels_last else 1

    def product_shape(self, a: Shape, b: Shape) -> Shape:
        batch, channels, spatial = split_image(a, self.channels_last)
        inputs, group_filters, size = split_image(b, self.channels_last)
        window = self.window
        window.check(spatial)
        require(size == window.size, "its weights don't have the size of its window")
        require(len(self.extra) == window.rank, "it needs an extra amount for each spatial axis")
        require(min(self.extra) >= 0, "its extra amounts can't be negative")
        require(
            self.groups >= 1 and inputs == channels and channels % self.groups == 0,
            f"its weights don't suit {channels} channels in {self.groups} group(s)",
        )
        grown = tuple(
            (dim - 1) * window.strides[axis]
            + window.reach(axis)
            + self.extra[axis]
            - window.before[axis]
            - window.after[axis]
            for axis, dim in enumerate(spatial)
        )
        return join_image(batch, group_filters * self.groups, grown, self.channels_last)

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return element_count(operands[0]) * upper(product(operands[1].shape[1:]))


@dataclass(frozen=True)
class Pool(Op):
    """Padding never counts in a maximum.

    An average divides by the real elements under the window, plus the padded ones that lie within
    `counted_before` and `counted_after` of the image. Empty tuples count none.
    """

    reduction: Literal["max", "average"]
    window: Window
    channels_last: bool = False
    counted_before: tuple[Dim, ...] = ()
    counted_after: tuple[Dim, ...] = ()
    activation: Unary | None = None

    @property
    def kind(self) -> str:
        return f"{self.reduction.title()}Pool"

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        batch, channels, spatial = split_image(operands[0].shape, self.channels_last)
        positions = self.window.positions(spatial)
        require(
            len(self.counted_before) == len(self.counted_after) in (0, self.window.rank),
            "it needs counted padding for every spatial axis, or for none",
        )
        return (operands[0].with_shape(join_image(batch, channels, positions, self.channels_last)),)

"""Operators that slide a window over one or more spatial axes."""

from dataclasses import dataclass, replace
from typing import Literal

from ir.cuts import Cut, Reach
from ir.dims import Dim, Shape, fixed, product, upper
from ir.op import Op, Permuted, SumStep, Types, element_count, require, require_count
from ir.ops.elementwise import Unary
from ir.ops.linalg import Product, has_float_totals
from ir.ops.partial import Finish, PartialSum, total_dtype
from ir.ops.rounding import Rounded
from ir.ops.views import resized
from ir.types import TensorType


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

    def reads(self, axis: int, channels_last: bool) -> Reach:
        """What each position along this spatial axis of the image reads."""
        own = _spatial_index(axis, channels_last)
        first = -fixed(self.before[own])
        return Reach(axis, self.strides[own], first, first + self.reach(own) - 1)

    def padded(self, axis: int, channels_last: bool, before: int, after: int) -> "Window":
        """The same window, with other padding on this spatial axis of the image."""
        own = _spatial_index(axis, channels_last)
        return replace(
            self, before=resized(self.before, own, before), after=resized(self.after, own, after)
        )

    def piece(
        self, x: TensorType, axis: int, channels_last: bool, start: int, stop: int
    ) -> "Window":
        """The window for positions `start` to `stop`, which keeps only the padding they read."""
        padding = self.reads(axis, channels_last).padding(start, stop, x.static_shape[axis])
        return self.padded(axis, channels_last, *padding)


def _spatial_index(axis: int, channels_last: bool) -> int:
    return axis - (1 if channels_last else 2)


def _spatial_axes(rank: int, channels_last: bool) -> range:
    return range(1, rank - 1) if channels_last else range(2, rank)


def channels_last_order(rank: int) -> tuple[int, ...]:
    """The axes of an NCHW image, as NHWC has them."""
    return (0, *range(2, rank), 1)


def _with_channels_last(
    op: "Conv | ConvTranspose | Pool", operands: Types, order: tuple[int, ...]
) -> Permuted | None:
    """Weights and an addend are laid out like the image. The other operands are vectors."""
    if op.channels_last or order != channels_last_order(len(order)):
        return None
    return Permuted(replace(op, channels_last=True), tuple(each.rank > 1 for each in operands))


def is_channels_first(op: Op) -> bool:
    return isinstance(op, Conv | ConvTranspose | Pool) and not op.channels_last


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

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        if axis == 0:
            return self.result_cut(result, axis, Reach(0), None)
        if axis != self.channel_axis(result.rank):
            return self.result_cut(result, axis, self.window.reads(axis, self.channels_last), None)
        if self.groups == 1:
            return self.result_cut(result, axis, None, Reach(0))
        filters = result.static_shape[axis] // self.groups
        channels = Reach.scaled(axis, operands[1].static_shape[axis], filters)
        return self.result_cut(result, axis, channels, Reach(0), grain=filters)

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        if axis in _spatial_axes(result.rank, self.channels_last):
            window = self.window.piece(operands[0], axis, self.channels_last, start, stop)
            return replace(self, window=window)
        if axis == 0 or self.groups == 1:
            return self
        return replace(self, groups=(stop - start) * self.groups // result.static_shape[axis])

    def sums(self, operands: Types) -> tuple[Cut, ...]:
        if self.groups != 1 or not has_float_totals(operands):
            return ()
        axis = self.channel_axis(operands[0].rank)
        return (self.sum_cut(operands, axis, axis),)

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return _with_channels_last(self, operands, order)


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
        require(self.factor_count == 2, "its narrow weights must have one zero point")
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

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        if axis == 0:
            return self.result_cut(result, axis, Reach(0), None)
        if axis == self.channel_axis(result.rank):
            return self.result_cut(result, axis, None, Reach(axis)) if self.groups == 1 else None
        own = _spatial_index(axis, self.channels_last)
        stride = self.window.strides[own]
        if self.window.reach(own) < stride:
            return None  # Some positions read nothing.
        return self.result_cut(result, axis, self._reads(axis), None, grain=stride)

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        if axis not in _spatial_axes(result.rank, self.channels_last):
            return self
        own = _spatial_index(axis, self.channels_last)
        stride = self.window.strides[own]
        low, high = self._reads(axis).within(start, stop, operands[0].static_shape[axis])
        before = start + fixed(self.window.before[own]) - low * stride
        after = (high - low - 1) * stride + self.window.reach(own) - before - (stop - start)
        return replace(
            self,
            window=self.window.padded(axis, self.channels_last, before, max(after, 0)),
            extra=(*self.extra[:own], max(-after, 0), *self.extra[own + 1 :]),
        )

    def _reads(self, axis: int) -> Reach:
        own = _spatial_index(axis, self.channels_last)
        stride, before = self.window.strides[own], fixed(self.window.before[own])
        return Reach(axis, 1, before - self.window.reach(own) + stride, before, stride)

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return _with_channels_last(self, operands, order)


@dataclass(frozen=True)
class Pool(Rounded):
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

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        slides = axis in _spatial_axes(result.rank, self.channels_last)
        reads = self.window.reads(axis, self.channels_last) if slides else Reach(axis)
        return Cut(result.static_shape[axis], (reads,))

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        if axis not in _spatial_axes(result.rank, self.channels_last):
            return self
        window = self.window.piece(operands[0], axis, self.channels_last, start, stop)
        return replace(
            self,
            window=window,
            counted_before=tuple(map(min, self.counted_before, window.before)),
            counted_after=tuple(map(min, self.counted_after, window.after)),
        )

    def is_global(self, x: TensorType) -> bool:
        """Whether its one window is the whole image."""
        is_padded = any(self.window.before + self.window.after)
        return self.window.size == split_image(x.shape, self.channels_last)[2] and not is_padded

    def sums(self, operands: Types) -> tuple[Cut, ...]:
        (x,) = operands
        if self.reduction != "average" or not self.is_global(x) or total_dtype(x) is None:
            return ()
        if x.quantisation and self.arithmetic == "float32":
            return ()  # It sums floats, in an order that pieces would change.
        axes = _spatial_axes(x.rank, self.channels_last)
        return tuple(Cut(x.static_shape[axis], (Reach(axis),)) for axis in axes)

    def partial(self, operands: Types, first: bool, last: bool) -> SumStep:
        axes = tuple(_spatial_axes(operands[0].rank, self.channels_last))
        return SumStep(PartialSum(axes, carried=not first), (0,))

    def finish(self, operands: Types, result: TensorType) -> SumStep | None:
        return SumStep(Finish(self, operands), ())

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        return _with_channels_last(self, operands, order)

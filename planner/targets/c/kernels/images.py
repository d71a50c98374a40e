"""Windows and images as window.h describes them: batch, rows, columns and channels."""

import math
from typing import NamedTuple

from ir.dims import fixed_shape
from ir.ops.spatial import Window, split_image
from ir.types import TensorType
from planner.targets.c.kernel import LARGEST_INT, Fields
from planner.targets.c.operands import Operand
from planner.targets.shared.fixed_point.scaling import supported


class Axis(NamedTuple):
    """How a window moves along one axis. Negative padding skips the first inputs."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    def fields(self, inputs: int, outputs: int) -> Fields:
        # A step that is never taken may be any size, and could overflow.
        return {
            "inputs": inputs,
            "outputs": outputs,
            "size": self.size,
            "stride": self.stride if outputs > 1 else 1,
            "dilation": self.dilation if self.size > 1 else 1,
            "before": self.before,
        }


def check_window(window: Window, image: TensorType, channels_last: bool) -> None:
    supported(window.rank <= 2, "the C kernels slide windows over one or two axes")
    batch, channels, spatial = split_image(image.shape, channels_last)
    axes = zip(window.before, spatial, window.after, strict=True)
    padded = math.prod(fixed_shape((batch, channels, *(a + dim + b for a, dim, b in axes))))
    supported(padded * image.itemsize <= LARGEST_INT, "its padded image is past 2 GiB")


def window_axes(window: Window) -> tuple[Axis, Axis]:
    """A window over one axis moves along the columns of an image of one row."""
    before = fixed_shape(window.before)
    *rows, columns = map(Axis, window.size, window.strides, window.dilations, before)
    return rows[0] if rows else Axis(), columns


def as_image(operand: Operand, channels_last: bool) -> Operand:
    rank = len(operand.shape)
    spatial = range(1, rank - 1) if channels_last else range(2, rank)
    rows = [None] * (2 - len(spatial))
    return operand.transposed([0, *rows, *spatial, rank - 1 if channels_last else 1])


def strides_fields(image: Operand) -> Fields:
    # Dense strides for the axes of one element let a kernel see the runs that there are.
    strides, dense = [], 1
    for dim, stride in zip(reversed(image.shape), reversed(image.strides), strict=True):
        strides.append(stride if dim > 1 else dense)
        dense = strides[-1] * dim
    batch = strides[3] if image.shape[0] > 1 else 0
    return {"batch": batch, "row": strides[2], "column": strides[1], "channel": strides[0]}


def sliding_fields(axes: tuple[Axis, Axis], x: Operand, y: Operand) -> Fields:
    return {
        "images": y.shape[0],
        "rows": axes[0].fields(x.shape[1], y.shape[1]),
        "columns": axes[1].fields(x.shape[2], y.shape[2]),
        "x": strides_fields(x),
        "y": strides_fields(y),
    }

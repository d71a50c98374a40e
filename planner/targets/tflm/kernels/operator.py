"""An operator as a kernel sees it while TFLM starts. It is made from a file, or from a node."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from flatbuffers import flexbuffers

from ir.dims import fixed_shape
from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Node
from ir.ops.spatial import Conv, Pool, Window
from ir.types import TensorType
from planner.formats.tflite.file import ABSENT, TfliteFile, options_of
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.windows import padded_window
from planner.targets.tflm.builtins import builtin_of

_NOTHING = TensorType(DType.INT32, (0,))
_POINT = Window((1, 1), (1, 1), (1, 1), (0, 0), (0, 0))
_WINDOW_OPTIONS = {
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "MAX_POOL_2D": "Pool2DOptions",
}


@dataclass(frozen=True)
class StockOperator:
    """Asking for a part that it lacks gives an empty one, since TFLM will refuse it anyway."""

    name: str
    operands: tuple[TensorType | None, ...]
    results: tuple[TensorType, ...]
    has_constant_weights: bool
    """Whether all its operands after the first are constants."""
    window: Window = _POINT
    table: Table | None = None
    """A node has none, so what follows from one is only an estimate."""

    @staticmethod
    def of_file(
        file: TfliteFile, table: Table, types: Sequence[TensorType], constants: set[int]
    ) -> "StockOperator":
        operands = tuple(None if index == ABSENT else types[index] for index in table.inputs)
        results = tuple(types[index] for index in table.outputs)
        is_constant = all(index in constants or index == ABSENT for index in table.inputs[1:])
        window = _window(file.builtin(table), table, operands)
        return StockOperator(
            file.operator_name(table), operands, results, is_constant, window, table
        )

    @staticmethod
    def of_node(node: Node) -> "StockOperator":
        is_constant = all(each.is_constant for each in node.operands[1:])
        window = node.op.window if isinstance(node.op, Conv | Pool) else _POINT
        types = node.operand_types, node.result_types
        return StockOperator(builtin_of(node), *types, is_constant, window)

    def operand(self, position: int) -> TensorType:
        return (self.operands[position] if position < len(self.operands) else None) or _NOTHING

    @property
    def result(self) -> TensorType:
        return self.results[0] if self.results else _NOTHING

    @property
    def dtype(self) -> DType:
        return self.result.dtype

    @property
    def channels(self) -> int:
        return image_shape(self.result)[3]

    @property
    def padding(self) -> tuple[int, ...]:
        """Above the input, and to its left."""
        return fixed_shape(self.window.before)

    def options(self, kind: str) -> Table:
        return Table(kind) if self.table is None else options_of(self.table, kind)

    def custom_count(self, name: str) -> int | None:
        """An option of a custom operator, if it is there and is plausible."""
        with suppress(ValueError, TypeError, LookupError, OverflowError, struct.error):
            data = bytes(self.table.custom_options) if self.table else b""
            count = int(flexbuffers.GetRoot(data).AsMap[name].AsInt)
            return count if 0 < count < 1 << 20 else None
        return None


def image_shape(tensor: TensorType) -> tuple[int, ...]:
    """Its last four dimensions, with ones for any that it lacks."""
    return (1, 1, 1, 1, *fixed_shape(tensor.shape))[-4:]


def scale_count(tensor: TensorType) -> int:
    return len(tensor.quantisation.scales) if tensor.quantisation else 0


def _window(name: str, table: Table, operands: Sequence[TensorType | None]) -> Window:
    if name not in _WINDOW_OPTIONS:
        return _POINT
    options = options_of(table, _WINDOW_OPTIONS[name])
    x, weights = (image_shape(each or _NOTHING) for each in (*operands, None, None)[:2])
    size = (options.filter_height, options.filter_width) if "POOL" in name else weights[1:3]
    dilations = tuple(getattr(options, f"dilation_{axis}_factor", 1) for axis in "hw")
    strides = options.stride_h, options.stride_w
    if name == "TRANSPOSE_CONV":
        return Window(size, tuple(max(each, 1) for each in strides), dilations, (0, 0), (0, 0))
    with suppress(GraphError):
        return padded_window(options.padding, x[1:3], size, strides, dilations)
    return _POINT

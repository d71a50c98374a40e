"""CMSIS-NN on Cortex-M, as TFLM calls it when GCC builds it for speed, which is the default."""

import math
from typing import Literal

from ir.dtypes import DType
from ir.op import element_count
from planner.targets.tflm.kernels.operator import StockOperator, image_shape, scale_count
from planner.targets.tflm.kernels.reference import Library, aligned, cell_state

_DATA_BYTES = {
    "AVERAGE_POOL_2D": 36,
    "MAX_POOL_2D": 36,
    "CONV_2D": 60,
    "DEPTHWISE_CONV_2D": 60,
    "BATCH_MATMUL": 36,
    "FULLY_CONNECTED": 72,
    "SOFTMAX": 64,
    "SVDF": 40,
    "TRANSPOSE_CONV": 76,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": 912,
    "ethos-u": 12,
}
_HELIUM_CHANNEL_BLOCK = 124
_MOST_SCATTERED_CHANNELS = 16
"""With more input channels, a transposed convolution runs as an ordinary one, reversed."""

ConvPath = Literal["pointwise", "row", "general"]
DepthwisePath = Literal["convolution", "3x3", "optimised", "general"]


class CmsisNn(Library):
    name = "CMSIS-NN"

    @property
    def instruction_set(self) -> str:
        assert self.cpu is not None
        return self.cpu.instruction_set

    @property
    def has_helium(self) -> bool:
        return self.instruction_set == "helium"

    def knows(self, name: str) -> bool:
        return name in _DATA_BYTES or super().knows(name)

    def data_bytes(self, name: str) -> int:
        return _DATA_BYTES.get(name) or super().data_bytes(name)

    def kept(self, operator: StockOperator) -> list[int]:
        kept, dtype = super().kept(operator), operator.operand(0).dtype
        match operator.name:
            case "CONV_2D" | "DEPTHWISE_CONV_2D" if dtype.is_float:
                return []
            case "FULLY_CONNECTED" if operator.has_constant_weights:
                return kept + self._sums_of_weights(operator)
            case "SVDF" if dtype is DType.INT8 and self.has_helium:
                return [4 * image_shape(operator.operand(1))[2]]
            case "UNIDIRECTIONAL_SEQUENCE_LSTM" if dtype.is_integer:
                # For each gate, sums over both of its weights, in four times the operand's bits.
                return [operator.channels * dtype.bits // 2] * 8
        return kept

    def scratch(self, operator: StockOperator) -> list[int]:
        dtype = operator.dtype
        if operator.name == "ethos-u":
            # The address and the size of each tensor, for the NPU's driver.
            tensors = len(operator.operands) + len(operator.results)
            return [8 * tensors, 4 * tensors]
        if dtype not in (DType.INT8, DType.INT16):
            return super().scratch(operator)
        match operator.name:
            case "CONV_2D":
                requests = [self._conv_bytes(operator, image_shape(operator.operand(1))[3])]
            case "DEPTHWISE_CONV_2D":
                requests = [self._depthwise_bytes(operator) if dtype is DType.INT8 else 0]
            case "FULLY_CONNECTED":
                requests = self._dense_scratch(operator)
            case "AVERAGE_POOL_2D":
                requests = [4 * operator.channels * (self.instruction_set == "dsp")]
            case "BATCH_MATMUL":
                columns = operator.channels if operator.result.rank <= 4 else 1
                requests = [4 * columns * (self.has_helium and dtype is DType.INT8)]
            case "UNIDIRECTIONAL_SEQUENCE_LSTM":
                return [cell_state(operator).nbytes] * 3
            case "TRANSPOSE_CONV" if dtype is DType.INT8:
                return self._transposed_scratch(operator)
            case _:
                return super().scratch(operator)
        return [nbytes for nbytes in requests if nbytes]

    def conv_path(self, operator: StockOperator, group_depth: int) -> ConvPath:
        """Which int8 kernel runs a convolution whose weights have this many input channels."""
        window, (_, height, _, depth) = operator.window, image_shape(operator.operand(0))
        if depth != group_depth:
            return "general"
        if window.size == window.dilations == (1, 1):
            return "pointwise"
        is_row = height == window.size[0] == window.dilations[1] == 1
        return "row" if is_row and window.strides[1] * depth % 4 == 0 else "general"

    def depthwise_path(self, operator: StockOperator) -> DepthwisePath:
        window, (batch, _, _, depth) = operator.window, image_shape(operator.operand(0))
        is_packed = operator.operand(1).dtype is DType.INT4
        if self.has_helium and depth == 1 < operator.channels and not is_packed:
            return "convolution"
        if depth != operator.channels or batch != 1 or window.dilations != (1, 1):
            return "general"
        is_3x3 = window.size == (3, 3) and max(operator.padding) <= 1
        return "3x3" if is_3x3 and not (self.has_helium or is_packed) else "optimised"

    def misplaces_padding(self, operator: StockOperator) -> bool:
        """Helium's kernel for one row mishandles a strided one that isn't covered exactly."""
        if not self.has_helium or operator.dtype is not DType.INT8:
            return False
        if operator.name == "CONV_2D":
            group_depth = image_shape(operator.operand(1))[3]
        elif (
            operator.name == "DEPTHWISE_CONV_2D" and self.depthwise_path(operator) == "convolution"
        ):
            group_depth = 1
        else:
            return False
        is_strided = operator.window.strides[1] > 1 and _row_padding(operator) != 0
        return is_strided and self.conv_path(operator, group_depth) == "row"

    def _conv_bytes(self, operator: StockOperator, group_depth: int) -> int:
        """For int4 weights too, TFLM asks as for int8 ones."""
        column = math.prod(operator.window.size) * image_shape(operator.operand(0))[3]
        if operator.dtype is DType.INT16:
            return 8 * aligned(column, 8) if self.has_helium else 4 * column
        path = self.conv_path(operator, group_depth)
        if path == "row" and self.has_helium:
            return _padded_ends_bytes(operator) or self._columns_bytes(column)
        return 0 if path == "pointwise" else self._columns_bytes(column)

    def _columns_bytes(self, column: int) -> int:
        """Four windows as they are with Helium, and otherwise two, widened to 16 bits."""
        return 4 * aligned(column, 16 if self.has_helium else 4)

    def _depthwise_bytes(self, operator: StockOperator) -> int:
        taps, path = math.prod(operator.window.size), self.depthwise_path(operator)
        if path == "convolution":
            return self._conv_bytes(operator, 1) + taps * operator.channels
        if path != "optimised":
            return 0
        if self.has_helium:
            return 4 * _HELIUM_CHANNEL_BLOCK * taps
        is_widened = self.instruction_set == "dsp" or operator.operand(1).dtype is DType.INT4
        return 2 * taps * operator.channels * is_widened

    def _dense_scratch(self, operator: StockOperator) -> list[int]:
        if runs_as_convolution(operator):
            # That kernel wants a multiplier and a shift for each channel.
            return [8 * operator.channels] * (scale_count(operator.operand(1)) <= 1)
        return [] if operator.has_constant_weights else self._sums_of_weights(operator)

    def _sums_of_weights(self, dense: StockOperator) -> list[int]:
        is_int8 = dense.dtype is dense.operand(1).dtype is DType.INT8
        return [4 * dense.channels] * (
            self.has_helium and is_int8 and not runs_as_convolution(dense)
        )

    def _transposed_scratch(self, operator: StockOperator) -> list[int]:
        (rows, columns), (down, across) = operator.window.size, operator.window.strides
        weights, (_, _, width, depth) = operator.operand(1), image_shape(operator.operand(2))
        if operator.table is None:
            # A node doesn't hold the window, so this is the usual case.
            (rows, columns), down, across = image_shape(weights)[1:3], 2, 2
        if max(down, across) <= 2 and depth > _MOST_SCATTERED_CHANNELS:
            return [self._columns_bytes(rows * columns * depth), element_count(weights)]
        row = ((width - 1) * across + max(columns, down)) * operator.channels
        return [4 * row * max(rows, down), 0]


def runs_as_convolution(dense: StockOperator) -> bool:
    weights = dense.operand(1)
    is_int8 = dense.dtype is weights.dtype is DType.INT8
    depth = element_count(weights) // max(dense.channels, 1)
    return is_int8 and dense.result.rank > 2 and depth % 4 == 0


def _row_padding(operator: StockOperator) -> int:
    """On both sides together. It is negative where the windows leave some of the row unread."""
    old, new = (image_shape(each)[2] for each in (operator.operand(0), operator.result))
    return (new - 1) * operator.window.strides[1] + operator.window.size[1] - old


def _padded_ends_bytes(operator: StockOperator) -> int:
    """For a copy of either end of one row. 0 if the row is too short to have a middle."""
    window, depth = operator.window, image_shape(operator.operand(0))[3]
    left, stride = operator.padding[1], window.strides[1]
    odd = int(math.fmod(_row_padding(operator), 2))
    at_left, at_right = (max(1, -(-pad // stride)) if pad else 0 for pad in (left, left + odd))
    if at_left + at_right > image_shape(operator.result)[2]:
        return 0
    return depth * (window.size[1] + max(left, (at_right if odd else left) - 1))

"""ESP-NN on the ESP32-S3, as Espressif's component of TFLM calls it."""

import math

from ir.dtypes import DType
from planner.targets.tflm.kernels.operator import StockOperator, image_shape
from planner.targets.tflm.kernels.reference import Library, aligned

# Above these, a depthwise convolution copies its input a strip at a time.
_MOST_PADDED_BYTES = 40 * 1024
_MOST_WIDENED_BYTES = 48 * 1024
_INDEX_BYTES = 4
_CONV_MARGIN_BYTES = 64


class EspNn(Library):
    name = "ESP-NN"

    def data_bytes(self, name: str) -> int:
        has_scratch = name in ("CONV_2D", "DEPTHWISE_CONV_2D", "SOFTMAX")
        return super().data_bytes(name) + _INDEX_BYTES * has_scratch

    def scratch(self, operator: StockOperator) -> list[int]:
        requests, x = super().scratch(operator), operator.operand(0)
        if x.dtype is not DType.INT8 or operator.dtype is not DType.INT8:
            return requests
        match operator.name:
            case "CONV_2D":
                return [*requests, _conv_bytes(operator)]
            case "DEPTHWISE_CONV_2D":
                return [*requests, _depthwise_bytes(operator)]
            case "SOFTMAX" if x.rank > 1:
                # It takes the second axis for the one that is summed, whatever the rank.
                return [4 * x.static_shape[1]]
        return requests


def _conv_bytes(operator: StockOperator) -> int:
    window, filters = operator.window, operator.channels
    _, height, width, depth = image_shape(operator.operand(0))
    if window.size == window.strides == (1, 1):
        padded_depth = aligned(depth, 8)
        pixels = height * width
        copy = pixels * padded_depth if padded_depth != depth else 0
        transposed = 16 * padded_depth if pixels >= 8 else 0
        return copy + padded_depth * filters + transposed + _CONV_MARGIN_BYTES
    rows, row_bytes = window.size[0], window.size[1] * depth
    if row_bytes < 16 <= rows * row_bytes:
        return 4 * filters + (filters + 1) * aligned(rows * row_bytes) + 32 + _CONV_MARGIN_BYTES
    top, left = operator.padding
    padded = (height + 2 * top) * (width + 2 * left) * depth if top or left else 0
    weights = (math.prod(window.size) * aligned(depth) + rows * aligned(row_bytes)) * filters
    below, right = (max(each, 0) for each in _overhangs(operator))
    extended = (height + below) * (width + right) * depth if below or right else 0
    return padded + weights + extended + 4 * filters + _CONV_MARGIN_BYTES


def _depthwise_bytes(operator: StockOperator) -> int:
    window, taps = operator.window, math.prod(operator.window.size)
    _, height, width, depth = image_shape(operator.operand(0))
    multiplier, weights = operator.channels // max(depth, 1), taps * operator.channels
    widened = 2 * (weights + height * width * depth)
    if multiplier != 1 or depth <= 3:
        return widened + 32 if multiplier % 4 == 0 else 32
    if depth % 8:
        padded = aligned(depth, 8)
        parts = (2 * taps, 2 * height * width, math.prod(image_shape(operator.result)[1:3]))
        return sum(aligned(padded * each) for each in parts) + 12 * padded + 16
    if window.size != (3, 3):
        strip = 2 * (weights + window.size[0] * width * depth)
        return (widened if widened <= _MOST_WIDENED_BYTES else strip) + 32
    return widened + 32 if depth == 8 else _depthwise_3x3_bytes(operator)


def _depthwise_3x3_bytes(operator: StockOperator) -> int:
    _, height, width, depth = image_shape(operator.operand(0))
    (top, left), (below, right) = operator.padding, _overhangs(operator)
    if depth % 16:
        pixels = (height + 2 * top + max(below, 0)) * (width + 2 * left + max(right, 0))
        return (9 + pixels + math.prod(image_shape(operator.result)[1:3])) * aligned(depth) + 64
    if top or left:
        below, right = 2 * top, 2 * left
    copy = (height + below) * (width + right) * depth if below or right else 0
    return 9 * depth + (copy if copy <= _MOST_PADDED_BYTES else 3 * (width + right) * depth) + 16


def _overhangs(operator: StockOperator) -> list[int]:
    """How far below and to the right of the input the library reckons that windows reach."""
    old, new = image_shape(operator.operand(0)), image_shape(operator.result)
    window = operator.window
    return [new[1 + i] * window.strides[i] + window.size[i] - 1 - old[1 + i] for i in range(2)]

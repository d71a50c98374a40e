"""PT2E's operators in ONNX, where PyTorch's exporter lacks them or gets them wrong.

It ignores a range that is narrower than the dtype's, as with `reduce_range` or 4-bit weights, and
has nothing for the scales of dynamic quantisation. It reads these functions' annotations.
"""

import importlib
from typing import TYPE_CHECKING, Any

import numpy as np

OPSET = 21
"""The first that quantises to 16 bits."""

op = getattr(importlib.import_module("onnxscript"), f"opset{OPSET}")
ir = importlib.import_module("onnxscript.ir")
if TYPE_CHECKING:
    Value = Any
else:
    Value = importlib.import_module("onnxscript.onnx_types").TensorType


def translations(torch: Any) -> dict[Any, Any]:
    known = torch.ops.quantized_decomposed
    if not hasattr(known, "quantize_per_tensor"):
        return {}
    return {
        known.quantize_per_tensor.default: _quantise,
        known.quantize_per_channel.default: _quantise_channels,
        known.choose_qparams.tensor: _choose_scale,
        known.quantize_per_tensor.tensor: _quantise_dynamically,
        known.dequantize_per_tensor.tensor: _dequantise_dynamically,
    }


def _constant(value: float, dtype: Any) -> Value:
    return op.Constant(value=ir.tensor(np.array(value, dtype)))


def _is_narrowed(low: int, high: int, dtype: int) -> bool:
    limits = np.iinfo(ir.DataType(dtype).numpy())
    return (low, high) != (limits.min, limits.max)


def _quantise(x: Value, scale: float, zero: int, low: int, high: int, dtype: int) -> Value:
    """The clamp comes first, where it folds into the operator before it."""
    if _is_narrowed(low, high, dtype):
        x = op.Clip(x, (low - zero) * scale, (high - zero) * scale)
    return op.QuantizeLinear(x, scale, _constant(zero, ir.DataType(dtype).numpy()))


def _quantise_channels(
    x: Value, scales: Value, zeros: Value, axis: int, low: int, high: int, dtype: int
) -> Value:
    scales, zeros = op.Cast(scales, to=ir.DataType.FLOAT), op.Cast(zeros, to=dtype)
    stored = op.QuantizeLinear(x, scales, zeros, axis=axis)
    if not _is_narrowed(low, high, dtype):
        return stored
    return op.Clip(stored, *(_constant(each, ir.DataType(dtype).numpy()) for each in (low, high)))


def _quantise_dynamically(
    x: Value, scale: Value, zero: Value, low: int, high: int, dtype: int
) -> Value:
    return _quantise_channels(x, op.Squeeze(scale), op.Squeeze(zero), 0, low, high, dtype)


def _dequantise_dynamically(
    x: Value, scale: Value, zero: Value, low: int, high: int, dtype: int, out_dtype: int = -1
) -> Value:
    scale = op.Cast(op.Squeeze(scale), to=ir.DataType.FLOAT)
    real = op.DequantizeLinear(x, scale, op.Cast(op.Squeeze(zero), to=dtype))
    return real if out_dtype in (-1, None) else op.Cast(real, to=out_dtype)


def _choose_scale(x: Value, low: int, high: int, eps: float, dtype: int) -> tuple[Value, Value]:
    """And the zero point, for a range that holds zero and all of `x`."""
    none, first, last, least = (_constant(each, np.float32) for each in (0, low, high, eps))
    smallest = op.Min(op.ReduceMin(x, keepdims=0), none)
    largest = op.Max(op.ReduceMax(x, keepdims=0), none)
    scale = op.Max(op.Div(op.Sub(largest, smallest), op.Sub(last, first)), least)
    zero = op.Clip(op.Sub(first, op.Round(op.Div(smallest, scale))), first, last)
    return (
        op.Unsqueeze(op.Cast(scale, to=ir.DataType.DOUBLE), [0]),
        op.Unsqueeze(op.Cast(zero, to=ir.DataType.INT64), [0]),
    )

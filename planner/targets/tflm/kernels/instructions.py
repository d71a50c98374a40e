"""About how many instructions a kernel takes: its loops' trip counts, each with a fitted weight.

The weights were fitted to counts of single operators of random shapes, on an emulated Cortex-M4
and Cortex-M55. Tiling needs only their ratios, so other processors borrow the nearer of the two.
"""

import math

from ir.dims import fixed_shape
from ir.dtypes import DType
from ir.op import element_count
from planner.targets.shared.cpus import CPUS
from planner.targets.tflm.kernels.cmsis_nn import CmsisNn
from planner.targets.tflm.kernels.operator import StockOperator, image_shape
from planner.targets.tflm.kernels.reference import Library

_DSP = {
    "add": "337 calls + 14 results",
    "average pool": "65 pixels + 40 results + 4.61 products inside + 20 odd depth",
    "broadcast": "662 calls + 45 pixels + 15 results",
    "conv": "20 bytes + 19 taps + 27 tap results + 4.86 products inside",
    "convert": "220 calls + 11 results + 24 bytes",
    "copy": "161 calls + 0.531 bytes",
    "dense": "385 calls + 20 pixels + 21 results + 5 products",
    "depthwise": "716 calls + 64 results + 24 bytes + 17 products inside",
    "int16 add": "690 calls + 78 results",
    "int16 average pool": "84 rows + 166 pixels + 10 channels + 8.55 products inside",
    "int16 conv": "78 pixels + 54 results + 48 taps + 2 gathered + 1.67 products "
    "+ 0.985 odd pixels",
    "int16 dense": "320 calls + 44 results + 1.19 channel vectors + 33 depth vectors",
    "int16 max pool": "5.79 products inside + 25 wide channel vectors + 9.47 odd channels "
    "+ 25 odd depth",
    "int16 mul": "740 calls + 31 results",
    "int8 add": "712 calls + 81 results",
    "int8 average pool": "158 pixels + 12 results + 5.48 products inside "
    "+ 5.61 wide channel vectors + 2.65 odd channels",
    "int8 conv": "978 calls + 195 result vectors + 42 taps + 2.99 gathered + 1.67 products",
    "int8 dense": "306 calls + 229 result vectors + 1.9 products",
    "int8 depthwise 3x3": "443 calls + 75 rows + 41 results + 3.2 products inside "
    "+ 8.49 wide channel vectors + 5.27 odd channels",
    "int8 depthwise by fours": "62 results + 4.54 products inside",
    "int8 depthwise general": "444 result vectors + 15 products inside + 20 depth vectors",
    "int8 depthwise optimised": "138 pixels + 45 results + 26 taps + 3.67 products inside "
    "+ 16 channel vectors",
    "int8 max pool": "1.81 tap results + 5.02 products inside + 10 wide channel vectors "
    "+ 6.16 odd channels",
    "int8 mul": "732 calls + 35 results",
    "int8 pad": "340 calls + 88 rows + 0.51 results",
    "int8 pointwise": "321 rows + 96 channels + 32 results + 26 result vectors + 1.61 products",
    "join": "663 calls + 5.86 rows + 0.517 bytes",
    "join of channels": "173 rows + 86 pixels + 0.619 results + 0.472 bytes",
    "max pool": "49 pixels + 8.33 bytes + 8 taps + 7.82 products inside",
    "mul": "596 calls + 15 results",
    "other": "23 pixels + 56 results",
    "pad": "238 rows + 33 pixels + 26 results",
    "quantised broadcast": "1790 calls + 222 rows + 68 results",
    "reduce": "1250 calls + 131 operands",
    "slice": "483 calls + 10 rows + 8.03 pixels + 4 results",
    "transpose": "745 calls + 21 rows + 5.38 results + 0.413 bytes",
}
_HELIUM = {
    "int16 add": "688 calls + 10 results",
    "int16 average pool": "242 pixels + 22 channels + 2.18 operands + 1.35 odd channels",
    "int16 conv": "531 calls + 147 result vectors + 19 taps + 1.29 gathered + 1.17 odd pixels "
    "+ 4.13 depth vectors",
    "int16 dense": "378 calls + 175 result vectors + 1.23 channel vectors + 10 depth vectors",
    "int16 max pool": "176 rows + 28 result vectors + 28 wide channel vectors + 6.34 odd depth",
    "int16 mul": "724 calls + 5.75 results",
    "int8 add": "715 calls + 13 results",
    "int8 average pool": "240 calls + 105 pixels + 11 results + 23 wide channel vectors "
    "+ 1.22 odd channels",
    "int8 conv": "632 calls + 121 pixels + 13 results + 19 taps + 0.183 odd pixels "
    "+ 3.02 depth vectors",
    "int8 dense": "347 calls + 115 pixels + 13 results + 0.399 odd channels + 7.54 depth vectors",
    "int8 depthwise by fours": "397 pixels + 5.11 products inside",
    "int8 depthwise general": "489 result vectors + 14 products inside + 16 depth vectors",
    "int8 depthwise optimised": "751 calls + 98 pixels + 27 result vectors + 16 taps "
    "+ 4.57 channel vectors + 1.13 odd pixels",
    "int8 max pool": "281 rows + 2.77 taps + 1.24 channel vectors + 18 wide channel vectors "
    "+ 2.46 odd channels",
    "int8 mul": "733 calls + 6.75 results",
    "int8 pad": "310 calls + 33 rows + 0.157 results",
    "int8 pointwise": "569 calls + 9.7 pixels + 14 results + 0.89 odd pixels + 2.75 depth vectors",
}
"""The reference kernels, which it lacks, take the same there."""

_LIKE_ESP_NN = CmsisNn(CPUS["cortex-m55"])
"""Both have 128-bit vectors, and choose among kernels in much the same way."""

_KINDS = {
    "CONV_2D": "conv",
    "DEPTHWISE_CONV_2D": "depthwise",
    "FULLY_CONNECTED": "dense",
    "MAX_POOL_2D": "max pool",
    "AVERAGE_POOL_2D": "average pool",
    "MUL": "mul",
    "ADD": "add",
    "PAD": "pad",
    "PADV2": "pad",
    **dict.fromkeys(("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK"), "slice"),
    **dict.fromkeys(("CONCATENATION", "PACK"), "join"),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "READ_VARIABLE"), "copy"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), "reduce"),
    "QUANTIZE": "convert",
    "DEQUANTIZE": "convert",
    "TRANSPOSE": "transpose",
}
_OPTIMISED = ("conv", "depthwise", "dense", "max pool", "average pool", "mul", "add", "pad")


def instructions(operator: StockOperator, library: Library) -> float:
    assert library.cpu is not None
    has_vectors = library.cpu.instruction_set in ("helium", "xtensa")
    path, trips = _path(operator, library), _trip_counts(operator)
    formula = (has_vectors and _HELIUM.get(path)) or _DSP[path]
    terms = (each.partition(" ") for each in formula.split(" + "))
    return sum(float(weight) * trips[loop] for weight, _, loop in terms)


def _path(operator: StockOperator, library: Library) -> str:
    """The kernel that runs it. One without a dtype in its name is a reference kernel."""
    kind, dtype = _KINDS.get(operator.name, "other"), operator.dtype
    if kind in ("add", "mul") and operator.operand(0).shape != operator.operand(1).shape:
        return "broadcast" if dtype.is_float else "quantised broadcast"
    if kind == "join" and image_shape(operator.operand(0))[3] != operator.channels:
        return "join of channels"
    if kind not in _OPTIMISED or type(library) is Library or dtype not in (DType.INT8, DType.INT16):
        return kind
    if dtype is DType.INT16:
        return f"int16 {kind}" if f"int16 {kind}" in _DSP else kind
    cmsis = library if isinstance(library, CmsisNn) else _LIKE_ESP_NN
    if kind == "conv":
        path = cmsis.conv_path(operator, image_shape(operator.operand(1))[3])
        is_direct = path == "pointwise" or (path == "row" and cmsis.has_helium)
        return "int8 pointwise" if is_direct else "int8 conv"
    if kind == "depthwise":
        variant = cmsis.depthwise_path(operator)
        multiplier = operator.channels // max(image_shape(operator.operand(0))[3], 1)
        if variant == "general" and multiplier % 4 == 0 and operator.window.dilations == (1, 1):
            return "int8 depthwise by fours"
        return "int8 conv" if variant == "convolution" else f"int8 depthwise {variant}"
    return f"int8 {kind}"


def _trip_counts(operator: StockOperator) -> dict[str, float]:
    result, window = operator.result, operator.window
    channels, taps = max(operator.channels, 1), math.prod(window.size)
    pixels = element_count(result) // channels
    is_product = operator.name in ("CONV_2D", "FULLY_CONNECTED")
    depth = element_count(operator.operand(1)) // channels if is_product else taps
    inside = _share_inside(operator)
    return {
        "calls": 1,
        "rows": pixels // max(image_shape(result)[2], 1),
        "pixels": pixels,
        "channels": channels,
        "results": pixels * channels,
        "result vectors": pixels * -(-channels // 4),
        "operands": element_count(operator.operand(0)),
        "bytes": sum(each.nbytes for each in operator.results),
        "taps": pixels * taps,
        "gathered": pixels * depth,
        "tap results": pixels * channels * taps,
        "products": pixels * channels * depth,
        "products inside": pixels * channels * depth * inside,
        "channel vectors": pixels * -(-channels // 4) * depth,
        "wide channel vectors": pixels * -(-channels // 16) * depth * inside,
        "odd channels": pixels * (channels % 4) * depth,
        "odd pixels": pixels % 4 * channels * depth,
        "depth vectors": pixels * channels * -(-depth // 16),
        "odd depth": pixels * channels * (depth % 4),
    }


def _share_inside(operator: StockOperator) -> float:
    """About what share of the taps is not on padding."""
    window, share = operator.window, 1.0
    for axis, positions in enumerate(image_shape(operator.result)[1:3]):
        margins = fixed_shape((window.before[axis], window.after[axis]))
        outside = sum(each * (each + 1) for each in margins) / 2 / max(window.strides[axis], 1)
        share *= max(1 - outside / max(positions * window.reach(axis), 1), 0)
    return share

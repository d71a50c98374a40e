"""The scratch buffers that TFLM's reference kernels ask for. TFLM places them itself."""

from ir.dims import upper
from ir.dtypes import DType
from ir.graph import Node
from ir.op import element_count
from ir.types import TensorType
from planner.targets.tflm.builtins import builtin_of

ALIGNMENT = 16
"""TFLM rounds the size of every buffer in its head up to this."""

DETECTION = "TFLite_Detection_PostProcess"

_INT_BYTES = 4
_POINTER_BYTES = 8


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def scratch_requests(node: Node) -> list[int]:
    """The size of each, in the order of asking. Of custom operators, only TFLM's own are known."""
    if not node.operands or not node.results:
        return []
    operands, result, name = node.operand_types, node.results[0].type, builtin_of(node)
    x, rank_bytes = operands[0], _INT_BYTES * operands[0].rank
    match name:
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED":
            return [element_count(each) for each in operands[1:2] if each.dtype is DType.INT4]
        case "MEAN" | "SUM" if x.dtype in (DType.INT8, DType.INT16):
            return [_INT_BYTES * element_count(result), rank_bytes, rank_bytes]
        case "MEAN" | "SUM" | "REDUCE_MAX" | "REDUCE_MIN" | "REDUCE_ALL" | "MIRROR_PAD":
            return [rank_bytes, rank_bytes]
        case "ADD_N":
            return [_POINTER_BYTES * len(operands)]
        case "TRANSPOSE_CONV" if result.dtype is DType.INT8:
            return [4 * element_count(result)]
        case "TRANSPOSE_CONV" if result.dtype is DType.INT16:
            biases = [8 * element_count(each) for each in operands[3:] if each.dtype is DType.INT16]
            return [8 * element_count(result), *biases]
        case "SVDF" if len(operands) > 1 and x.rank == operands[1].rank == 2:
            features = 4 * upper(x.shape[0] * operands[1].shape[0])
            return [features] if x.dtype.is_float else [features, 4 * element_count(result)]
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if len(operands) >= 15:
            return [operands[14].nbytes] * 4
        case "SignalRfft" if result.rank:
            # A transform of length n gives n / 2 + 1 complex numbers.
            return [max(upper(result.shape[-1]) - 2, 0) * result.dtype.bits // 8]
    if name == DETECTION and len(operands) > 1 and operands[1].rank == result.rank == 3:
        return _detection_requests(operands[1], upper(result.shape[1]))
    return []


def _detection_requests(scores: TensorType, detections: int) -> list[int]:
    """For the usual options: a background class, and one class for each detection."""
    _, boxes, classes = scores.static_shape
    words = (4, classes, 1, 1, detections, detections, 1, detections)
    words_of_sorting = (max(classes - 1, detections), min(boxes, detections))
    return [boxes, *(4 * boxes * each for each in (*words, *words_of_sorting))]

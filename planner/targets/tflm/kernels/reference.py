"""TFLM's reference kernels. An optimised library replaces some of them."""

from collections.abc import Mapping

from ir.dtypes import DType
from ir.layout import align
from ir.op import element_count
from ir.types import TensorType
from planner.formats.tflite.builtins import DECODE, DETECTION
from planner.targets.shared.cpus import Cpu
from planner.targets.tflm.kernels import structs
from planner.targets.tflm.kernels.operator import StockOperator, image_shape, scale_count

ALIGNMENT = 16
"""Of every buffer in TFLM's head, and of all that a kernel keeps in the tail."""

_INT_BYTES = 4
_INT16_TABLE_BYTES = 1026
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
_REDUCTIONS = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL")
_RESHAPING = ("DEPTH_TO_SPACE", "GATHER", "GATHER_ND", "L2_POOL_2D", "SPACE_TO_DEPTH")
_DATA_FOR_INT8 = {"ADD_N": 40, "CUMSUM": 36, "LOG_SOFTMAX": 40}


def aligned(nbytes: int, alignment: int = ALIGNMENT) -> int:
    return align(nbytes, alignment)


class Library:
    """One build of TFLM: its kernels, and the processor that they are compiled for."""

    name = "the reference kernels"

    def __init__(self, cpu: Cpu | None) -> None:
        self.cpu = cpu
        self.pointer_bytes = cpu.pointer_bytes if cpu else 8
        is_cortex_m = cpu is not None and cpu.tflm_library == "CMSIS-NN"
        self._column = 2 if self.pointer_bytes == 8 else 0 if is_cortex_m else 1
        self.margin_bytes = ALIGNMENT if cpu else 0
        """TFLM skips up to this much of an arena that the firmware has not aligned."""

    def struct_bytes(self, name: str) -> int:
        return self._chosen(structs.INTERPRETER, name)

    def options(self, name: str) -> tuple[int, int]:
        """The size and the alignment of an operator's parsed options."""
        if self.cpu is None and name in structs.OPTIONS_IN_PACKAGE:
            return structs.OPTIONS_IN_PACKAGE[name], self.pointer_bytes
        nbytes = self._chosen(structs.OPTIONS, name)
        if name == "VAR_HANDLE":
            return nbytes, self.pointer_bytes
        return nbytes, 4 if nbytes and nbytes % 4 == 0 else 1

    def knows(self, name: str) -> bool:
        return name in structs.DATA

    def data_bytes(self, name: str) -> int:
        """What a kernel keeps in the tail before it has seen its operands."""
        return self._chosen(structs.DATA, name)

    def kept(self, operator: StockOperator) -> list[int]:
        """What it keeps once it has, in the order of asking."""
        name, x, result = operator.name, operator.operand(0), operator.result
        if name in _CONVOLUTIONS:
            # A multiplier and a shift for each channel, even where the operands are floats.
            return [_INT_BYTES * operator.channels] * 2
        if name in _RESHAPING:
            return [_shape_bytes(result)]
        if name in _DATA_FOR_INT8 and x.dtype is DType.INT8:
            return [_DATA_FOR_INT8[name]]
        if name == DECODE:
            return self._decoders(operator)
        match name:
            case "FULLY_CONNECTED" if (scales := scale_count(operator.operand(1))) > 1:
                return [_INT_BYTES * scales] * 2
            case "SOFTMAX" if x.dtype is DType.INT16:
                return [_INT16_TABLE_BYTES] * 2
            case "EMBEDDING_LOOKUP":
                return [2 * self.pointer_bytes, _shape_bytes(result)]
            case "BATCH_MATMUL":
                return self._transposed_copies(operator)
        return []

    def scratch(self, operator: StockOperator) -> list[int]:
        """The size of each request, in the order of asking. TFLM places them itself."""
        name, x, result = operator.name, operator.operand(0), operator.result
        second, axes_bytes = operator.operand(1), _INT_BYTES * x.rank
        if name in _REDUCTIONS:
            sums = name in ("MEAN", "SUM") and x.dtype in (DType.INT8, DType.INT16)
            reduced_bytes = _INT_BYTES * element_count(second) or axes_bytes
            return [*[_INT_BYTES * element_count(result)] * sums, axes_bytes, reduced_bytes]
        match name:
            case "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED" if second.dtype is DType.INT4:
                return [element_count(second)]
            case "MIRROR_PAD":
                return [axes_bytes, axes_bytes]
            case "ADD_N":
                return [self.pointer_bytes * len(operator.operands)]
            case "TRANSPOSE_CONV" if result.dtype is DType.INT8:
                return [4 * element_count(result)]
            case "TRANSPOSE_CONV" if result.dtype is DType.INT16:
                is_widened = operator.operand(3).dtype is DType.INT16
                return [8 * element_count(result), *[8 * operator.channels] * is_widened]
            case "SVDF":
                features = 4 * image_shape(x)[2] * image_shape(second)[2]
                return [features] if x.dtype.is_float else [features, 4 * element_count(result)]
            case "UNIDIRECTIONAL_SEQUENCE_LSTM":
                return [cell_state(operator).nbytes] * 4
            case "SignalRfft":
                # A transform of length n gives n / 2 + 1 complex numbers.
                return [max(operator.channels - 2, 0) * result.dtype.bits // 8]
        return _detection_scratch(operator) if name == DETECTION else []

    def opened(self, operator: StockOperator) -> list[TensorType]:
        """At least the tensors that it looks at while it prepares, each as often as it does."""
        ends = [each for each in (*operator.operands, *operator.results) if each is not None]
        if operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            return [*ends, operator.operand(0), operator.operand(1), operator.result]
        twice = ("AVERAGE_POOL_2D", "CONCATENATION", "TANH", "TRANSPOSE_CONV", *_REDUCTIONS)
        return ends * 2 if operator.name in twice else ends

    def _chosen(self, sizes: Mapping[str, structs.StructSize], name: str) -> int:
        if self.cpu is None and sizes is not structs.OPTIONS and name in structs.IN_PACKAGE:
            return structs.IN_PACKAGE[name]
        size = sizes.get(name, 0)
        return size if isinstance(size, int) else size[self._column]

    def _transposed_copies(self, operator: StockOperator) -> list[int]:
        options, (left, right) = (
            operator.options("BatchMatMulOptions"),
            map(operator.operand, (0, 1)),
        )
        kept = [_shape_bytes(operator.result), *[28] * left.dtype.is_integer]
        for each in [left] * options.adj_x + [right] * (not options.adj_y):
            kept += [self.struct_bytes("tensor"), _shape_bytes(each), each.nbytes]
        return kept

    def _decoders(self, operator: StockOperator) -> list[int]:
        """A decoder of pruned weights also keeps their zero points, unless all are 0."""
        kept = [self.pointer_bytes * len(operator.results)]
        for result in operator.results:
            points = result.quantisation.zero_points if result.quantisation else ()
            kept += [
                self.struct_bytes("decoder"),
                *[len(points)] * (len(points) > 1 and any(points)),
            ]
        return kept


def cell_state(lstm: StockOperator) -> TensorType:
    """A node has only the operands that are given, which shifts the later ones."""
    return lstm.operand(19 if lstm.table else 14)


def _shape_bytes(tensor: TensorType) -> int:
    """A kernel that corrects its result's shape moves it from the file to the tail."""
    return _INT_BYTES * (1 + tensor.rank)


def _detection_scratch(operator: StockOperator) -> list[int]:
    """Without its options, the usual ones: a background class, and one class for a detection."""
    boxes, scores = image_shape(operator.operand(1))[2:]
    classes = operator.custom_count("num_classes") or scores - 1
    found = operator.custom_count("max_detections") or image_shape(operator.result)[2]
    words = (4, scores, 1, 1, found, found, 1, found, max(classes, found), min(boxes, found))
    return [boxes, *(4 * boxes * max(each, 0) for each in words)]

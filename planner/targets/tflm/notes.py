"""What one build of TFLM can't run, computes wrongly, or needs more for than we can foresee."""

from collections.abc import Iterator

from ir.dtypes import DType
from planner.formats.tflite.faults import operator_label, warning
from planner.formats.tflite.file import TfliteFile
from planner.targets.tflm.footprint import operators_of
from planner.targets.tflm.kernels.cmsis_nn import CmsisNn
from planner.targets.tflm.kernels.operator import StockOperator, image_shape
from planner.targets.tflm.kernels.reference import Library

_PRODUCTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_CANNOT_RUN = "stops TensorFlow Lite Micro from running the model: {}, or use --target c."


def library_notes(file: TfliteFile, library: Library, devices: list[Library]) -> Iterator[str]:
    """The file is planned for `library`, and may be run on any of `devices`."""
    found: dict[tuple[str, str], list[str]] = {}
    unknown: set[str] = set()
    for number, subgraph in enumerate(file.subgraphs):
        for table, operator in zip(subgraph.operators, operators_of(file, number), strict=True):
            faults = [device_fault(operator, each) for each in devices]
            if file.builtin(table):
                faults.append(_refusal(operator, library))
            elif not library.knows(operator.name):
                unknown.add(operator.name)
            for fault in dict.fromkeys(filter(None, faults)):
                found.setdefault((operator.name, fault), []).append(operator_label(subgraph, table))
    yield from (warning(name, labels, fault) for (name, fault), labels in found.items())
    if unknown:
        yield (
            "Unless measured, these sizes may lack scratch or data that custom operators ask for: "
            f"{', '.join(sorted(unknown))}."
        )


def _refusal(operator: StockOperator, library: Library) -> str | None:
    name, dtypes = operator.name, {each.dtype for each in operator.operands if each}
    if not library.knows(name):
        return _CANNOT_RUN.format("it has no kernel for it. Register one of your own")
    if name in _PRODUCTS and operator.dtype.is_float and operator.operand(1).dtype.is_integer:
        return _CANNOT_RUN.format("its weights alone are quantised. Convert to full int8")
    if name in _PRODUCTS and DType.UINT8 in dtypes:
        return _CANNOT_RUN.format("it has no uint8 arithmetic. Convert to int8")
    if name == "DEQUANTIZE" and DType.FLOAT16 in dtypes:
        return _CANNOT_RUN.format("it has no float16. Convert to int8 or float32")
    return None


def device_fault(operator: StockOperator, library: Library) -> str | None:
    if not isinstance(library, CmsisNn):
        return None
    if library.misplaces_padding(operator):
        return (
            "may be wrong with CMSIS-NN on Helium (Cortex-M55 and M85), whose kernel for a single "
            "row mishandles the ends of a strided one. Convolve along the height instead."
        )
    if operator.name in ("MAXIMUM", "MINIMUM") and _broadcasts_a_column(operator):
        return (
            "is wrong with CMSIS-NN, whose int8 kernel mishandles an operand with one value a row. "
            "Give both operands one shape, or build TFLM with its reference kernel for it."
        )
    return None


def _broadcasts_a_column(operator: StockOperator) -> bool:
    """Whether an int8 operand has one value for each row, which the other's columns all meet."""
    shapes = [image_shape(operator.operand(position))[1:] for position in (0, 1)]
    has_column = any(height > 1 and width == depth == 1 for height, width, depth in shapes)
    return operator.dtype is DType.INT8 and has_column and image_shape(operator.result)[2] > 1

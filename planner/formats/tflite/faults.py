"""Operators that TFLM computes wrongly, and without an error, whatever its kernel library."""

from collections.abc import Iterator

from planner.formats.tflite.file import TfliteFile, tensor_name, type_name
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.schema import enum_values

_LAST_CLAMP = enum_values("ActivationFunctionType")["RELU6"]
_RECURRENT = ("SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM")


def fault_notes(file: TfliteFile) -> tuple[str, ...]:
    """One for each kind, since TFLM's results are what users compare every target's with."""
    found: dict[tuple[str, str], list[str]] = {}
    for subgraph in file.subgraphs:
        for operator in subgraph.operators:
            for fault in _faults(file, subgraph, operator):
                label = operator_label(subgraph, operator)
                found.setdefault((file.builtin(operator), fault), []).append(label)
    return tuple(warning(name, labels, fault) for (name, fault), labels in found.items())


def operator_label(subgraph: Table, operator: Table) -> str:
    """Its first result, which is how model viewers name an operator."""
    index = operator.outputs[0] if operator.outputs else None
    return "nothing" if index is None else tensor_name(subgraph.tensors[index], index)


def warning(name: str, labels: list[str], fault: str) -> str:
    more = f", and {len(labels) - 1} more" if labels[1:] else ""
    return f"Warning: {name} (the one that gives {labels[0]}{more}) {fault}"


def _faults(file: TfliteFile, subgraph: Table, operator: Table) -> Iterator[str]:
    name, options = file.builtin(operator), operator.builtin_options
    operands = [subgraph.tensors[index] for index in operator.inputs if index >= 0]
    results = [subgraph.tensors[index] for index in operator.outputs]
    if name == "RELU6" and _is_rescaled(operands, results):
        yield (
            "is wrong in TensorFlow Lite Micro, which ignores the scale and the zero point of its "
            "result. The numpy and c targets use them, as LiteRT does, so their results differ "
            "from TFLM's. Fuse it into the layer before it, or give both its ends one scale."
        )
    if name == "CONCATENATION" and _is_rescaled(operands, results):
        yield (
            "has operands whose scales differ from its result's. TensorFlow Lite Micro doesn't "
            "rescale them: it refuses int8, and gives wrong values for int16. Put a QUANTIZE first."
        )
    if name == "SPACE_TO_BATCH_ND" and operands[2:] and _may_be_nonzero(file, operands[2]):
        has_offset = _scale_and_zero(operands[0])[1] != 0
        verdict = "wrong" if has_offset else "wrong, unless the arena starts cleared,"
        yield (
            f"is {verdict} in TensorFlow Lite Micro, which pads with a value that it never sets. "
            "The numpy and c targets pad with the zero point, as LiteRT does. Use a dilated "
            "convolution in its place, or do the padding with a PAD before it."
        )
    activation = options.values.get("fused_activation_function", 0) if options else 0
    if activation > _LAST_CLAMP and name not in _RECURRENT:
        yield (
            "is wrong in TensorFlow Lite Micro, which ignores a fused activation that is not a "
            "ReLU. Make the activation an operator of its own."
        )


def _is_rescaled(operands: list[Table], results: list[Table]) -> bool:
    return len(set(map(_scale_and_zero, (*operands, *results)))) > 1


def _scale_and_zero(tensor: Table) -> tuple[float, int]:
    """TFLM has no kernels for other quantised types, and so no wrong ones."""
    table = tensor.quantization if type_name(tensor) in ("INT8", "INT16") else None
    return (
        (table.scale[0], table.zero_point[0])
        if table and table.scale and table.zero_point
        else (0, 0)
    )


def _may_be_nonzero(file: TfliteFile, tensor: Table) -> bool:
    return not file.has_data(tensor) or bool(file.buffer(tensor.buffer).any())

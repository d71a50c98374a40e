"""A .tflite file whose indices and sizes have been checked, with its tensors in our types."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import GraphError, InputError, LimitError, UnsupportedError
from ir.limits import MAX_NESTING, MAX_NODES, check_limit
from ir.types import Quantisation, TensorType
from planner.formats.model import Model
from planner.formats.tflite.flatbuffer import CorruptError, Table, decode
from planner.formats.tflite.schema import enum_names

SOURCE_FILE = "tflite"
"""The name of the attachment that holds the file itself."""

ABSENT = -1
"""In place of a tensor's index: an optional operand that is not given."""

_SUBGRAPH_FIELDS = {
    "CALL_ONCE": ("CallOnceOptions", "init_subgraph_index"),
    "IF": ("IfOptions", "then_subgraph_index", "else_subgraph_index"),
    "STABLEHLO_COMPOSITE": ("StableHLOCompositeOptions", "decomposition_subgraph_index"),
    "WHILE": ("WhileOptions", "cond_subgraph_index", "body_subgraph_index"),
}


@contextmanager
def blaming(name: str, dims: Collection[str] = ()) -> Iterator[None]:
    """Name the file, and the remedy, in errors that say only what is wrong with a model.

    `dims` are the dimensions that the user gave, which are then the likelier cause.
    """
    try:
        yield
    except (CorruptError, GraphError) as error:
        if dims and isinstance(error, GraphError):
            raise InputError(
                f"{name} doesn't suit the size given for {', '.join(dims)}: "
                f"{str(error).rstrip('.')}. Try another with --dim."
            ) from None
        raise InputError(
            f"{name} is not a valid TFLite model: {str(error).rstrip('.')}. "
            "It may be truncated or corrupt: convert or download it again."
        ) from None


class TfliteFile:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.model, self.is_known = decode(data)
        self.subgraphs: tuple[Table, ...] = self.model.subgraphs
        if not self.subgraphs:
            raise CorruptError("it has no subgraph")
        entries = sum(len(each.operators) + len(each.tensors) for each in self.subgraphs)
        check_limit("the number of operators and tensors", entries, min(MAX_NODES, len(data)))
        self._check_indices()
        self._check_calls()
        if "COMPRESSION_METADATA" in self.metadata:
            raise UnsupportedError(
                "the model's weights are compressed. Plan the model before compressing it."
            )

    def edited(self, model: Table) -> "TfliteFile":
        """With a model that was made from this one, and is not yet encoded. `data` stays."""
        other = TfliteFile.__new__(TfliteFile)
        other.data, other.is_known = self.data, self.is_known
        other.model, other.subgraphs = model, tuple(model.subgraphs)
        return other

    @cached_property
    def metadata(self) -> dict[str, Array]:
        return {text(entry.name): self.buffer(entry.buffer) for entry in self.model.metadata}

    @cached_property
    def has_open_shapes(self) -> bool:
        """Whether it was converted with open dimensions, so that shapes may be placeholders."""
        return any(-1 in each.shape_signature for graph in self.subgraphs for each in graph.tensors)

    def buffer(self, index: int) -> Array:
        table = self.model.buffers[index]
        # Offsets 0 and 1 mean that the data, if there is any, is inside the flatbuffer.
        if table.offset > 1:
            return self.outside_bytes(table.offset, table.size)
        return np.asarray(table.data, np.uint8)

    def outside_bytes(self, offset: int, nbytes: int) -> Array:
        """Data that follows the flatbuffer in the file."""
        if offset + nbytes > len(self.data):
            raise CorruptError(f"a buffer ends at byte {offset + nbytes:,}, past its end")
        return np.frombuffer(self.data, np.uint8, nbytes, offset)

    def operator_name(self, operator: Table) -> str:
        return code_name(self.model.operator_codes[operator.opcode_index])

    def builtin(self, operator: Table) -> str:
        """The name of a built-in operator, and "" for any other, whatever that calls itself."""
        return builtin_name(self.model.operator_codes[operator.opcode_index]) or ""

    def called_subgraphs(self, operator: Table) -> tuple[int, ...]:
        if self.builtin(operator) not in _SUBGRAPH_FIELDS:
            return ()
        kind, *fields = _SUBGRAPH_FIELDS[self.builtin(operator)]
        return tuple(getattr(options_of(operator, kind), field) for field in fields)

    def with_calls(self, operator: Table, renumbered: Callable[[int], int]) -> Table:
        """The operator, calling its subgraphs by other numbers."""
        if not (numbers := self.called_subgraphs(operator)):
            return operator
        kind, *fields = _SUBGRAPH_FIELDS[self.builtin(operator)]
        changes = dict(zip(fields, map(renumbered, numbers), strict=True))
        slot = "builtin_options2" if operator.builtin_options2 else "builtin_options"
        return operator.changed(**{slot: options_of(operator, kind).changed(**changes)})

    def has_data(self, tensor: Table) -> bool:
        return len(self.buffer(tensor.buffer)) > 0

    def value(self, tensor: Table, type_: TensorType) -> Array:
        """A constant's data, as a view of the file unless it is misaligned there."""
        data = self.buffer(tensor.buffer)
        if len(data) < type_.nbytes:
            raise CorruptError(
                f"tensor {text(tensor.name)} is {type_}, which takes {type_.nbytes:,} bytes, "
                f"but its buffer has {len(data):,}"
            )
        value = data[: type_.nbytes].view(type_.dtype.storage)
        value = value if value.flags.aligned else value.copy()
        value.flags.writeable = False
        return value if type_.dtype.is_packed else value.reshape(type_.static_shape)

    def _check_indices(self) -> None:
        model = self.model
        used = [*(entry.buffer for entry in model.metadata), *model.metadata_buffer]
        _require_indices(used, len(model.buffers), "its metadata", "buffer")
        for number, subgraph in enumerate(self.subgraphs):
            where, count = f"subgraph {number}", len(subgraph.tensors)
            _require_indices((*subgraph.inputs, *subgraph.outputs), count, where, "tensor")
            for index, tensor in enumerate(subgraph.tensors):
                user = f"tensor {index} of {where}"
                _require_indices([tensor.buffer], len(model.buffers), user, "buffer")
            for index, operator in enumerate(subgraph.operators):
                self._check_operator(operator, count, f"operator {index} of {where}")
        for signature in model.signature_defs:
            number = signature.subgraph_index
            _require_indices([number], len(self.subgraphs), "a signature", "subgraph")
            named = [each.tensor_index for each in (*signature.inputs, *signature.outputs)]
            _require_indices(named, len(self.subgraphs[number].tensors), "a signature", "tensor")

    def _check_calls(self) -> None:
        """A subgraph is visited once for each call of it, so calls must not recurse or multiply."""
        sizes: dict[tuple[int, int], int] = {}

        def expanded_size(number: int, depth: int) -> int:
            check_limit("the nesting of subgraphs", depth, MAX_NESTING)
            if (number, depth) not in sizes:
                subgraph = self.subgraphs[number]
                called = (n for each in subgraph.operators for n in self.called_subgraphs(each))
                nested = sum(expanded_size(each, depth + 1) for each in called)
                sizes[number, depth] = 1 + len(subgraph.operators) + len(subgraph.tensors) + nested
            return sizes[number, depth]

        total = sum(expanded_size(number, 0) for number in range(len(self.subgraphs)))
        limit = min(MAX_NODES, 4 * len(self.data))
        check_limit("the number of operators and tensors in all calls of subgraphs", total, limit)

    def _check_operator(self, operator: Table, tensor_count: int, user: str) -> None:
        codes = len(self.model.operator_codes)
        _require_indices([operator.opcode_index], codes, user, "operator code")
        given = [index for index in operator.inputs if index != ABSENT]
        tensors = (*given, *operator.outputs, *operator.intermediates)
        _require_indices(tensors, tensor_count, user, "tensor")
        _require_indices(self.called_subgraphs(operator), len(self.subgraphs), user, "subgraph")


def _require_indices(indices: Iterable[int], count: int, user: str, noun: str) -> None:
    for index in indices:
        if not 0 <= index < count:
            raise CorruptError(f"{user} refers to {noun} {index}, but there are only {count}")


def text(string: bytes) -> str:
    return string.decode(errors="replace")


def builtin_name(code: Table) -> str | None:
    # Old files have only the one-byte field, and new ones put a placeholder in it.
    name = enum_names("BuiltinOperator").get(max(code.builtin_code, code.deprecated_builtin_code))
    return None if name == "CUSTOM" else name


def code_name(code: Table) -> str:
    return builtin_name(code) or text(code.custom_code) or f"BUILTIN_{code.builtin_code}"


def options_of(operator: Table, kind: str) -> Table:
    """The operator's options, or the defaults if it has none of this kind."""
    options: Table | None = operator.builtin_options or operator.builtin_options2
    return options if options is not None and options.kind == kind else Table(kind)


def tensor_name(tensor: Table, index: int) -> str:
    return text(tensor.name) or f"tensor_{index}"


def type_name(tensor: Table) -> str:
    return enum_names("TensorType").get(tensor.type, f"type {tensor.type}")


def tensor_type(tensor: Table) -> TensorType:
    """A resource's handle has no elements: it takes no room in the arena."""
    name = type_name(tensor)
    if name == "RESOURCE":
        return TensorType(DType.INT32, (0,))
    if name in ("STRING", "VARIANT") or name.startswith("type"):
        # Keras's recurrent layers keep lists of tensors when their batch is open.
        remedy = "batch_size=1" if name == "VARIANT" else "numeric tensors"
        raise UnsupportedError(
            f"tensor {text(tensor.name)} is of {name.lower()}, which has no fixed size in "
            f"memory. Convert the model with {remedy}."
        )
    dtype = DType(name.lower())
    try:
        return TensorType(dtype, tensor.shape, _quantisation(tensor) if dtype.is_integer else None)
    except (GraphError, LimitError) as error:
        raise type(error)(f"tensor {text(tensor.name)}: {error}") from None


def _quantisation(tensor: Table) -> Quantisation | None:
    table = tensor.quantization
    if table is None or not table.scale or not table.zero_point:
        return None
    scales, zero_points = table.scale, table.zero_point
    if not all(0 <= scale < math.inf for scale in scales):
        raise GraphError("it has a scale that is negative or not finite")
    if max(map(abs, zero_points)) >= 1 << 31:
        raise GraphError("it has a zero point that doesn't fit in 32 bits")
    if len(zero_points) != len(scales):
        zero_points = zero_points[:1] * len(scales)
    if len(scales) == 1:
        return Quantisation(scales, zero_points)
    # Old converters gave a bias the quantised dimension of its weights.
    axis = 0 if len(tensor.shape) == 1 else table.quantized_dimension
    if not 0 <= axis < len(tensor.shape) or tensor.shape[axis] != len(scales):
        if type_name(tensor) == "UINT8" and len(tensor.shape) == 1:
            return None  # TFLM's compressor may leave weights' scales on their encoded bytes.
        raise GraphError(f"its {len(scales)} scales don't match axis {axis} of its shape")
    return Quantisation(scales, zero_points, axis)


def source_file(model: Model) -> TfliteFile:
    if SOURCE_FILE not in model.attachments:
        raise UnsupportedError(
            "the tflm targets plan .tflite files, and this model is not one. "
            "Convert it to TensorFlow Lite, or use --target c."
        )
    return TfliteFile(model.attachments[SOURCE_FILE].data)

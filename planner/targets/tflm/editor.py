"""A model file being rewritten: tensors are added, and those left unused are dropped."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.build.builder import constant_tensor
from ir.dtypes import Array, DType
from ir.graph import Tensor
from ir.types import Quantisation, TensorType
from planner.formats.tflite.file import (
    ABSENT,
    TfliteFile,
    builtin_name,
    tensor_type,
    type_name,
)
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.offline_plan import ONLINE
from planner.formats.tflite.schema import enum_values

# Converters give tensors names of hundreds of bytes, which every piece would repeat in flash.
_MAX_NAME_BYTES = 40
_LAST_BYTE_CODE = 127


class Editor:
    def __init__(self, file: TfliteFile) -> None:
        self.file = file
        self.buffers: list[Table] = list(file.model.buffers)
        self.codes: list[Table] = list(file.model.operator_codes)
        self.subgraphs = [SubgraphEditor(self, each) for each in file.subgraphs]

    def buffer(self, data: Array | None) -> int:
        if data is None and not len(self.file.buffer(0)):
            return 0
        self.buffers.append(Table("Buffer") if data is None else Table("Buffer", data=data))
        return len(self.buffers) - 1

    def holds_data(self, tensor: Table) -> bool:
        buffer = self.buffers[tensor.buffer]
        return len(buffer.data) > 0 or buffer.offset > 1

    def opcode(self, name: str, dtype: DType) -> int:
        for index, code in enumerate(self.codes):
            if builtin_name(code) == name:
                return index
        code_ = enum_values("BuiltinOperator")[name]
        self.codes.append(
            Table(
                "OperatorCode",
                builtin_code=code_,
                deprecated_builtin_code=min(code_, _LAST_BYTE_CODE),
                version=2 if dtype is DType.INT8 and name != "RESHAPE" else 1,
            )
        )
        return len(self.codes) - 1

    def finish(self) -> tuple[Table, list[list[int]]]:
        """The model, and the offset of each tensor of each of its subgraphs."""
        model = self.file.model
        numberings = [each.numbering() for each in self.subgraphs]
        pairs = list(zip(self.subgraphs, numberings, strict=True))
        subgraphs = [each.table(numbering) for each, numbering in pairs]
        offsets = [[each.offset(old) for old in numbering] for each, numbering in pairs]
        unused = {tensor.buffer for each in self.subgraphs for tensor in each.tensors}
        unused -= {tensor.buffer for each in subgraphs for tensor in each.tensors}
        unused -= {*model.metadata_buffer, *(each.buffer for each in model.metadata)}
        buffers = [Table("Buffer") if i in unused else each for i, each in enumerate(self.buffers)]
        signatures = [
            _renumbered_signature(each, numberings[each.subgraph_index])
            for each in model.signature_defs
        ]
        changes = {"subgraphs": subgraphs, "buffers": buffers, "operator_codes": self.codes}
        return model.changed(signature_defs=signatures or None, **changes), offsets


class SubgraphEditor:
    def __init__(self, editor: Editor, original: Table) -> None:
        self.editor, self.original = editor, original
        self.tensors: list[Table] = list(original.tensors)
        self.operators: list[Table] = list(original.operators)
        self.outputs: list[int] = list(original.outputs)
        self.offsets: dict[int, int] = {}
        self.indices: dict[Tensor, int] = {}
        self._constants: dict[tuple[TensorType, bytes], int] = {}
        self._first_used = self._used()

    def index(self, tensor: Tensor) -> int:
        """The file's own tensor if it is this one, and otherwise a new one."""
        if tensor not in self.indices:
            if tensor.origin is not None and self._is_original(tensor, tensor.origin):
                self.indices[tensor] = tensor.origin
            elif tensor.value is None:
                self.indices[tensor] = self._add(tensor, None)
            else:
                key = (tensor.type, tensor.value.tobytes())
                if key not in self._constants:
                    self._constants[key] = self._add(tensor, np.frombuffer(key[1], np.uint8))
                self.indices[tensor] = self._constants[key]
        return self.indices[tensor]

    def integers(self, name: str, values: Sequence[Any]) -> int:
        return self.index(constant_tensor(name, np.array(values), DType.INT32))

    def _is_original(self, tensor: Tensor, origin: int) -> bool:
        table = self.original.tensors[origin]
        if tensor_type(table) != tensor.type:
            return False
        if tensor.value is None or not self.editor.file.has_data(table):
            return True
        stored = self.editor.file.value(table, tensor.type)
        is_same_view = (stored.ctypes.data, stored.strides) == (
            tensor.value.ctypes.data,
            tensor.value.strides,
        )
        return is_same_view or stored.tobytes() == tensor.value.tobytes()

    def _add(self, tensor: Tensor, data: Array | None) -> int:
        fields: dict[str, Any] = {}
        if tensor.type.quantisation is not None:
            fields["quantization"] = _quantisation_table(tensor.type.quantisation)
        name = tensor.name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
        self.tensors.append(
            Table(
                "Tensor",
                name=name.encode(),
                shape=tensor.type.static_shape,
                type=enum_values("TensorType")[str(tensor.type.dtype).upper()],
                buffer=self.editor.buffer(data),
                **fields,
            )
        )
        return len(self.tensors) - 1

    def _used(self) -> set[int]:
        used = {*self.original.inputs, *self.outputs}
        for operator in self.operators:
            used.update(operator.inputs, operator.outputs, operator.intermediates)
        return used

    def numbering(self) -> dict[int, int]:
        """The new index of each tensor that stays. TFLM would give room to one that we orphan."""
        orphaned = self._first_used - self._used()
        staying = (index for index in range(len(self.tensors)) if index not in orphaned)
        return {old: new for new, old in enumerate(staying)}

    def offset(self, index: int) -> int:
        table = self.tensors[index]
        is_idle = index < len(self.original.tensors) and index not in self._first_used
        if is_idle and not (table.is_variable or self.editor.file.has_data(table)):
            # Nothing touches it, so it may lie anywhere.
            return 0 if type_name(table) == "RESOURCE" or tensor_type(table).nbytes else ONLINE
        return self.offsets.get(index, ONLINE)

    def table(self, numbering: dict[int, int]) -> Table:
        def renumbered(table: Table, *fields: str) -> Table:
            changes = {
                field: tuple(numbering.get(index, ABSENT) for index in getattr(table, field))
                for field in fields
            }
            changes = {name: new for name, new in changes.items() if new != getattr(table, name)}
            return table.changed(**changes) if changes else table

        operators = [renumbered(op, "inputs", "outputs", "intermediates") for op in self.operators]
        tensors = [self.tensors[index] for index in numbering]
        if len(self.tensors) > len(self.original.tensors):
            # The new operators have their sizes written into them, so no dimension is open now.
            tensors = [t.changed(shape_signature=None) if t.shape_signature else t for t in tensors]
        subgraph = self.original.changed(tensors=tensors, operators=operators, outputs=self.outputs)
        return renumbered(subgraph, "inputs", "outputs")


def _quantisation_table(quantisation: Quantisation) -> Table:
    return Table(
        "QuantizationParameters",
        scale=quantisation.scales,
        zero_point=quantisation.zero_points,
        quantized_dimension=quantisation.axis or 0,
    )


def _renumbered_signature(signature: Table, numbering: dict[int, int]) -> Table:
    def renumbered(names: Sequence[Table]) -> list[Table]:
        staying = (each for each in names if each.tensor_index in numbering)
        return [each.changed(tensor_index=numbering[each.tensor_index]) for each in staying]

    return signature.changed(
        inputs=renumbered(signature.inputs), outputs=renumbered(signature.outputs)
    )

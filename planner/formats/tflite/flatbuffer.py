"""A TFLite flatbuffer as a tree of tables: read with every offset checked, and written back."""

from __future__ import annotations

import struct
from typing import Any

import flatbuffers
import numpy as np

from ir.errors import InputError, UnsupportedError
from planner.formats.tflite.schema import Field, enum_names, enum_values, fields_of

IDENTIFIER = b"TFL3"
DATA_ALIGNMENT = 16
_MAX_BYTES = (1 << 31) - 1


class Table:
    """One table, with its fields as attributes. An absent field reads as its default.

    Byte vectors are arrays that view the file; other vectors are tuples; strings are bytes.
    """

    def __init__(self, kind: str, /, **values: Any) -> None:
        self.kind = kind
        self.values = values
        self.position: int | None = None
        """Where it is in the file that it was read from."""
        self.is_known = True
        """False if that file gives it fields that are newer than the schema."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in fields_of(self.kind):
            raise AttributeError(name)
        return self.values.get(name, fields_of(self.kind)[name].default)

    def changed(self, **values: Any) -> Table:
        """A copy with these fields replaced. None removes one."""
        if not self.is_known:
            raise UnsupportedError(
                f"the model's {self.kind} table has fields that the installed TFLite schema lacks, "
                "and rewriting it would lose them. Run `pip install --upgrade tflite`."
            )
        merged = {**self.values, **values}
        return Table(self.kind, **{k: v for k, v in merged.items() if v is not None})


class CorruptError(InputError):
    """The bytes are not a valid model. The message says what is wrong, without the file's name."""


def decode(data: memoryview) -> tuple[Table, bool]:
    """The root table, and whether the schema describes all of the file."""
    if bytes(data[4:8]) != IDENTIFIER:
        raise CorruptError("it lacks the TFL3 identifier")
    reader = _Reader(data)
    return reader.table("Model", reader.follow(0)), reader.is_known


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.is_known = True
        # Offsets may point at one thing many times, so a small file can describe a huge tree.
        self.values_left = 4 * len(data)
        self.tables: dict[tuple[int, str], Table] = {}

    def require(self, position: int, nbytes: int) -> None:
        if position < 0 or position + nbytes > len(self.data):
            raise CorruptError(
                f"it refers to bytes {position:,} to {position + nbytes:,}, "
                f"but has only {len(self.data):,}"
            )

    def spend(self, count: int) -> None:
        self.values_left -= count
        if self.values_left < 0:
            raise CorruptError("its tables overlap, and describe more than the file can hold")

    def scalar(self, packer: struct.Struct, position: int) -> Any:
        self.require(position, packer.size)
        return packer.unpack_from(self.data, position)[0]

    def follow(self, position: int) -> int:
        return position + int(self.scalar(flatbuffers.packer.uoffset, position))

    def span(self, position: int, itemsize: int) -> tuple[int, int]:
        """The first byte and the length of the vector at `position`."""
        count = self.scalar(flatbuffers.packer.uoffset, position)
        self.require(position + 4, count * itemsize)
        return position + 4, count

    def slots(self, position: int) -> dict[int, int]:
        """Where each field that the table has is."""
        vtable = position - self.scalar(flatbuffers.packer.soffset, position)
        nbytes = self.scalar(flatbuffers.packer.voffset, vtable)
        if nbytes < 4 or nbytes % 2 or position % 4:
            raise CorruptError(f"the table at byte {position:,} is malformed")
        self.require(vtable, nbytes)
        self.spend(nbytes // 2)
        offsets = struct.unpack_from(f"<{nbytes // 2 - 2}H", self.data, vtable + 4)
        return {slot: position + offset for slot, offset in enumerate(offsets) if offset}

    def table(self, kind: str, position: int) -> Table:
        if (position, kind) in self.tables:
            return self.tables[position, kind]
        table = self.tables[position, kind] = Table(kind)
        table.position = position
        slots, fields = self.slots(position), fields_of(kind).values()
        last_slot = max((field.slot for field in fields), default=-1)
        table.is_known = max(slots, default=-1) <= last_slot
        for field in fields:
            if field.slot in slots:
                value = self.value(field, slots[field.slot], table)
                if value is not None:
                    table.values[field.name] = value
        self.is_known &= table.is_known
        return table

    def value(self, field: Field, position: int, owner: Table) -> Any:
        if field.form == "scalar":
            return self.scalar(field.of.packer_type, position)
        position = self.follow(position)
        if field.form == "table":
            return self.table(field.of, position)
        if field.form == "union":
            member = enum_names(field.of).get(getattr(owner, f"{field.name}_type"))
            owner.is_known &= member is not None
            return None if member in (None, "NONE") else self.table(str(member), position)
        if field.form == "tables":
            start, count = self.span(position, 4)
            self.spend(count)
            return tuple(self.table(field.of, self.follow(start + 4 * i)) for i in range(count))
        return self.vector(field.of or "string", position)

    def vector(self, dtype: str, position: int) -> Any:
        element = np.dtype(np.uint8 if dtype == "string" else dtype)
        start, count = self.span(position, element.itemsize)
        array = np.frombuffer(self.data, element, count, start)
        if dtype == "<u1":
            return array
        self.spend(count)
        return array.tobytes() if dtype == "string" else tuple(array.tolist())


def encode(model: Table, source: memoryview | None = None) -> bytes:
    """A model file, with every byte vector aligned.

    With `source`, the file that the model was read from, that file is carried whole, and the
    tables that haven't changed are used where they are in it. That keeps what the schema lacks.
    """
    writer = _Writer(source)
    try:
        writer.builder.Finish(writer.table(model), IDENTIFIER)
    except flatbuffers.builder.BuilderSizeError:
        raise UnsupportedError(
            f"the model is larger than a flatbuffer's {_MAX_BYTES:,} bytes. Split it."
        ) from None
    return bytes(writer.builder.Output())


class _Writer:
    def __init__(self, source: memoryview | None) -> None:
        self.builder = flatbuffers.Builder(1 << 16)
        self.written: dict[int, int] = {}
        self.source_start = None if source is None else self.data(np.frombuffer(source, "u1")) - 4

    def data(self, array: Any) -> int:
        self.builder.Prep(DATA_ALIGNMENT, len(array))
        return int(self.builder.CreateByteVector(bytes(array)))

    def table(self, table: Table) -> int:
        if self.source_start is not None and table.position is not None:
            return self.source_start - table.position
        if id(table) not in self.written:
            self.written[id(table)] = self.new_table(table)
        return self.written[id(table)]

    def new_table(self, table: Table) -> int:
        fields, values = fields_of(table.kind), dict(table.values)
        offsets = {}
        for name, value in table.values.items():
            field = fields[name]
            if field.form == "union":
                values[f"{name}_type"] = enum_values(field.of)[value.kind]
            if field.form != "scalar":
                offsets[field.slot] = self.referent(field, value)
        self.builder.StartObject(max((field.slot + 1 for field in fields.values()), default=0))
        for slot, offset in offsets.items():
            self.builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        scalars = [fields[name] for name in values if fields[name].form == "scalar"]
        for field in sorted(scalars, key=lambda field: (-field.of.bytewidth, field.slot)):
            self.builder.PrependSlot(field.of, field.slot, values[field.name], field.default)
        return int(self.builder.EndObject())

    def referent(self, field: Field, value: Any) -> int:
        if field.form in ("table", "union"):
            return self.table(value)
        if field.form == "string":
            return int(self.builder.CreateString(value))
        if field.form == "vector":
            if field.of == "<u1":
                return self.data(value)
            return int(self.builder.CreateNumpyVector(np.array(value, field.of)))
        offsets = [self.table(each) for each in value]
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

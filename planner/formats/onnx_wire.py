"""Parsing a model file without copying its weights.

Protobuf copies every byte that it parses. So large tensor payloads are first cut out of the wire
format, each replaced by a reference to its place in the mapped file.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field

import onnx
from google.protobuf.message import DecodeError

from ir.errors import InputError
from ir.limits import MAX_NESTING

_SMALL_BYTES = 4096
_VARINT, _FIXED64, _LENGTH, _FIXED32 = 0, 1, 2, 5

# The fields, by their numbers in onnx.proto, through which each kind of message reaches a tensor.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
# Packed floats are laid out exactly as raw data is.
_PAYLOAD_FIELDS = (onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER, onnx.TensorProto.RAW_DATA_FIELD_NUMBER)


@dataclass(frozen=True)
class Payloads:
    """What was cut out. A tensor refers to its part with an `external_data` entry."""

    key: str = field(default_factory=lambda: secrets.token_hex(8))
    """Random, so that no entry that was in the file is taken for one of ours."""
    parts: list[memoryview] = field(default_factory=list)

    def of(self, tensor: onnx.TensorProto) -> memoryview | None:
        for entry in tensor.external_data:
            if entry.key == self.key:
                return self.parts[int(entry.value)]
        return None


def parse_model(data: memoryview, name: str) -> tuple[onnx.ModelProto, Payloads]:
    payloads = Payloads()
    try:
        return onnx.ModelProto.FromString(_strip(data, "model", payloads, 0)), payloads
    except (DecodeError, IndexError, UnicodeDecodeError):
        raise InputError(
            f"{name} is not an ONNX model, or is truncated or corrupt. Export or download it again."
        ) from None


def _strip(message: memoryview, kind: str, payloads: Payloads, depth: int) -> bytes:
    if kind == "tensor":
        return _strip_tensor(message, payloads)
    if depth > 4 * MAX_NESTING:
        raise DecodeError
    pieces: list[bytes | memoryview] = []
    copied = 0
    for number, start, body, end in _fields(message):
        if end - body > _SMALL_BYTES and number in _CHILDREN[kind]:
            child = _strip(message[body:end], _CHILDREN[kind][number], payloads, depth + 1)
            pieces += [message[copied:start], _encode_field(number, child)]
            copied = end
    return b"".join([*pieces, message[copied:]])


def _strip_tensor(message: memoryview, payloads: Payloads) -> bytes:
    found = [each for each in _fields(message) if each[0] in _PAYLOAD_FIELDS]
    if len(found) != 1 or found[0][3] - found[0][2] <= _SMALL_BYTES:
        return bytes(message)
    _, start, body, end = found[0]
    entry = onnx.StringStringEntryProto(key=payloads.key, value=str(len(payloads.parts)))
    payloads.parts.append(message[body:end])
    number = onnx.TensorProto.EXTERNAL_DATA_FIELD_NUMBER
    reference = _encode_field(number, entry.SerializeToString())
    return b"".join([message[:start], reference, message[end:]])


def _fields(message: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where it starts, where its content starts, and where it ends."""
    end = 0
    while end < len(message):
        start = end
        tag, body = _varint(message, start)
        if tag < 8:
            raise DecodeError
        if tag & 7 == _LENGTH:
            length, body = _varint(message, body)
            end = body + length
        elif tag & 7 == _VARINT:
            end = _varint(message, body)[1]
        elif tag & 7 in (_FIXED32, _FIXED64):
            end = body + (4 if tag & 7 == _FIXED32 else 8)
        else:
            raise DecodeError
        if end > len(message):
            raise DecodeError
        yield tag >> 3, start, body, end


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    if (value := message[position]) < 0x80:
        return value, position + 1
    value = 0
    for shift in range(0, 70, 7):
        byte = message[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise DecodeError


def _encode_field(number: int, content: bytes) -> bytes:
    header = bytearray()
    for value in (number << 3 | _LENGTH, len(content)):
        while value >= 0x80:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header) + content

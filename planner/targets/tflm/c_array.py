"""A model file as a C array, for firmware that has no file system."""

import re
import textwrap
from pathlib import Path

from ir.errors import InputError

SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp")

_BYTES_PER_LINE = 16
_LITERALS = [f"0x{byte:02x}," for byte in range(256)]


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(f"the name {name!r} can't start a C name. Use letters, digits and _.")


def c_array(data: bytes, name: str, path: Path, notes: list[str]) -> str:
    """Defines `NAME_tflite` and `NAME_tflite_len`, as `xxd -i NAME.tflite` would. C11 or C++11."""
    array, length = f"const unsigned char {name}_tflite[]", f"const unsigned int {name}_tflite_len"
    is_header = path.suffix.startswith(".h")
    lines = [f"// {line}" for note in notes for line in textwrap.wrap(note, 96)]
    lines += ["#pragma once"] * is_header
    lines += ["#ifndef __cplusplus", "#include <stdalign.h>", "#endif", ""]
    if not is_header:
        lines += [f"extern {array};", f"extern {length};", ""]
    linkage = "static " if is_header else ""
    lines.append(f"alignas(16) {linkage}{array} = {{")
    for start in range(0, len(data), _BYTES_PER_LINE):
        row = data[start : start + _BYTES_PER_LINE]
        lines.append("    " + " ".join(map(_LITERALS.__getitem__, row)))
    lines += ["};", f"{linkage}{length} = {len(data)};", ""]
    return "\n".join(lines)

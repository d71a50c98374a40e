"""Spelling values and users' text in C."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import LimitError
from ir.names import brief
from planner.targets.c.kernel import LARGEST_INT, Value

WIDTH = 100

_LONGEST_COMMENT = 160
_LONGEST_NAME = 100

# With `-I` on the exported folder, a header of one of these names would hide the system's own.
_SYSTEM_HEADERS = frozenset((
    "alloca", "assert", "cpuid", "ctype", "endian", "errno", "features", "float", "immintrin",
    "inttypes", "limits", "locale", "malloc", "math", "memory", "mm_malloc", "newlib", "setjmp",
    "signal", "stdarg", "stdbool", "stddef", "stdint", "stdio", "stdlib", "string", "strings",
    "time", "unistd", "wchar",
))  # fmt: skip


def identifier(name: str) -> str:
    """A prefix for a model's files, functions and macros."""
    # Dropping other scripts' letters would give two models one name, and one set of files.
    spelled = "".join(f"u{ord(c):04x}" if c.isalnum() and not c.isascii() else c for c in name)
    word = re.sub(r"[^A-Za-z0-9_]+", "_", spelled).strip("_")[:_LONGEST_NAME]
    if not word or word[0].isdigit() or word.lower() in _SYSTEM_HEADERS or word.endswith("intrin"):
        return f"model_{word}".rstrip("_")
    return word


def commented(text: str) -> str:
    """Text that stays inside a block comment: ASCII, on one line, and with no trigraph."""
    if len(text) > _LONGEST_COMMENT:
        text = f"{text[: _LONGEST_COMMENT // 2]}...{text[-_LONGEST_COMMENT // 2 :]}"
    plain = text.encode("unicode_escape").decode("ascii")
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)


def float_literal(value: float) -> str:
    """The shortest spelling that gives the same float32."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isfinite(single):
        return f"{single!s}f"
    return "NAN" if math.isnan(single) else "INFINITY" if single > 0 else "-INFINITY"


def string_literal(text: str) -> str:
    """Octal escapes stand for all that could end the string, start a comment or be a trigraph."""
    plain = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?*' else f"\\{byte:03o}"
        for byte in brief(text).encode("utf-8", "replace")
    )
    return f'"{"".join(plain)}"'


def checked_int(value: int) -> int:
    if not -LARGEST_INT - 1 <= value <= LARGEST_INT:
        raise LimitError(f"{value:,} is too large for the C kernels. Use --target numpy.")
    return int(value)


def initialiser(value: Value) -> str:
    """A struct's fields that are zero are left to C's own default."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return float_literal(value)
    if isinstance(value, int):
        return str(checked_int(value))
    if isinstance(value, Mapping):
        spelled = [(name, initialiser(each)) for name, each in value.items()]
        needed = [each for each in spelled if each[1] != "0"] or spelled[:1]
        return f"{{{', '.join(f'.{name}={text}' for name, text in needed)}}}"
    return f"{{{','.join(map(initialiser, value))}}}"


def wrapped(text: str, indent: int) -> str:
    """An initialiser from `initialiser`, spaced out and filled into lines."""
    lines = textwrap.wrap(text, WIDTH - 24, break_long_words=False, break_on_hyphens=False)
    spaced = (re.sub(r",(?=\S)", ", ", line).replace("=", " = ") for line in lines)
    return " " * indent + f"\n{' ' * (indent + 1)}".join(spaced)


def c_type(dtype: DType) -> str:
    """Of one element. A type that C lacks goes by its bits."""
    return "double" if dtype is DType.FLOAT64 else stored(np.empty(0, dtype.storage))[0]


def stored(values: Array) -> tuple[str, Array]:
    """The C type of an array's elements, and the array as that type. Others go by their bits."""
    if values.dtype == np.float32:
        return "float", values
    if values.dtype.kind != "i":
        values = values.view(f"u{values.itemsize}")
    return f"{values.dtype.name}_t", values


def array_lines(values: Array) -> Iterable[str]:
    """The elements of an array from `stored`."""
    if values.dtype == np.float32:
        words = list(map(float_literal, values.tolist()))
    elif values.dtype == np.float64:
        words = [
            repr(each) if math.isfinite(each) else float_literal(each) for each in values.tolist()
        ]
    elif values.dtype.kind == "u" and values.itemsize >= 4:
        words = [f"{each}u" for each in values.tolist()]
    else:
        words = ["INT64_MIN" if each == -(1 << 63) else str(each) for each in values.tolist()]
    return filled_lines(words, 8)


def array_definition(name: str, values: Array) -> str:
    """Of one or two axes. C has no empty arrays, so one without elements gets a zero."""
    kind = c_type(DType.of(values.dtype))
    rows = np.atleast_2d(values if values.size else np.zeros((*values.shape[:-1], 1), values.dtype))
    lines = [list(array_lines(row if kind == "double" else stored(row)[1])) for row in rows]
    if values.ndim == 2:
        lines = [["    {", *each, "    },"] for each in lines]
    sizes = "".join(f"[{size}]" for size in rows.shape[2 - values.ndim :])
    return "\n".join([f"static const {kind} {name}{sizes} = {{", *chain(*lines), "};\n"])


def filled_lines(words: Sequence[str], indent: int) -> Iterable[str]:
    count = max((WIDTH - indent) // (max(map(len, words), default=0) + 2), 1)
    rows = (words[start : start + count] for start in range(0, len(words), count))
    return (f"{' ' * indent}{', '.join(row)}," for row in rows)

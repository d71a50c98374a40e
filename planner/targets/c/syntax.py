"""Spelling values and users' text in C."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping

import numpy as np

from ir.dtypes import Array
from ir.errors import LimitError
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


def initialiser(value: Value) -> str:
    """A struct's fields that are zero are left to C's own default."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return float_literal(value)
    if isinstance(value, int):
        if not -LARGEST_INT - 1 <= value <= LARGEST_INT:
            raise LimitError(f"{value:,} is too large for the C kernels. Use --target numpy.")
        return str(int(value))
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
    elif values.dtype.kind == "u" and values.itemsize >= 4:
        words = [f"{each}u" for each in values.tolist()]
    else:
        words = ["INT64_MIN" if each == -(1 << 63) else str(each) for each in values.tolist()]
    count = max((WIDTH - 8) // (max(map(len, words)) + 2), 1)
    return (f"        {', '.join(words[i : i + count])}," for i in range(0, len(words), count))

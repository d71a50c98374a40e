"""Sizes in bytes, as people type and read them."""

import re
from fractions import Fraction

from ir.errors import InputError

_SIZE = re.compile(r"\s*(\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})\s*(?:([kmgt])(ib?|b)?|b|bytes?)?\s*")


def parse_size(text: str) -> int:
    """`256KiB` and `64k` count in 1024s, and `1.5 MB` in 1000s. Part of a byte is dropped."""
    match = _SIZE.fullmatch(text.lower().replace("_", ""))
    if match is None or ("." in match[1] and not match[2]):
        raise InputError(
            f"{text!r} is not a size. Give whole bytes, or a unit: 256KiB, 1.5MB, 64k."
        )
    number, prefix, suffix = match.groups()
    base: int = 1000 if suffix == "b" else 1024
    return int(Fraction(number) * base ** ("kmgt".index(prefix) + 1 if prefix else 0))


def format_size(nbytes: int) -> str:
    """Rounded, as in `5.74 MiB`."""
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if abs(nbytes) >= 1 << power:
            return f"{nbytes / (1 << power):.2f} {unit}"
    return f"{nbytes} B"


def format_exact_size(nbytes: int) -> str:
    """As in `6,021,120 bytes (5.74 MiB)`."""
    exact = f"{nbytes:,} bytes"
    return f"{exact} ({format_size(nbytes)})" if abs(nbytes) >= 1024 else exact

"""A model's weights as files: C source, bytes for the assembler, or a blob for the run."""

import hashlib
import re
import zlib
from collections.abc import Iterable

import numpy as np

from ir.dtypes import Array
from planner.targets.c.options import MOST_SOURCE_BYTES, ExportOptions
from planner.targets.c.sources import filled
from planner.targets.c.syntax import array_lines, commented, stored
from planner.targets.c.weights import ALIGNMENT, HEADER_BYTES, Weights

BINARY_SUFFIX = "_weights.c.bin"
"""The C file finds it by its own name, from whichever folder the compiler runs in."""
EXTERNAL_SUFFIX = "_weights.bin"

_IDENTITY_BYTES = HEADER_BYTES - 4
_NOT_CODE = re.compile(r'/\*.*?\*/|return "(?:[^"\\]|\\.)*";', re.DOTALL)


def weights_form(weights: Weights, options: ExportOptions) -> str:
    return options.weights or ("source" if weights.nbytes <= MOST_SOURCE_BYTES else "binary")


def weight_files(
    name: str, weights: Weights, options: ExportOptions, code: Iterable[str]
) -> dict[str, str | Array]:
    """`code` is all that reads the weights. This gives up their members, to save memory."""
    form, section, stem = weights_form(weights, options), options.weights_section, f"{name}_weights"
    if form == "source":
        return {
            f"{stem}.h": struct_header(name, weights),
            f"{stem}.c": _source(name, weights, section),
        }
    if form == "external":
        identity = _identity([*code, struct_header(name, weights)])
        header, image = struct_header(name, weights, True, identity), weights.image()
        crc = zlib.crc32(image[HEADER_BYTES:].data).to_bytes(4, "little")
        image[:HEADER_BYTES] = np.frombuffer(identity + crc, np.uint8)
        return {f"{stem}.h": header, f"{name}{EXTERNAL_SUFFIX}": image}
    header, image = struct_header(name, weights, True), weights.image()
    source = filled(
        "binary_weights.c",
        name,
        crc=f"{zlib.crc32(image.data):08x}",
        nbytes=image.nbytes,
        alignment=ALIGNMENT,
        elf_section=section or f".rodata.{stem}",
        apple_section=section or "__TEXT,__const",
        windows_section=section or ".rdata",
    )
    return {f"{stem}.h": header, f"{stem}.c": source, f"{name}{BINARY_SUFFIX}": image}


def struct_header(
    name: str, weights: Weights, is_bytes: bool = False, identity: bytes = b""
) -> str:
    lines, end = [], HEADER_BYTES if identity else 0
    for member in weights.members:
        if member.offset > end:
            lines.append(f"    uint8_t gap{member.index}[{member.offset - end}];")
        declaration = f"{stored(member.values)[0]} c{member.index}[{member.values.size}];"
        lines.append(f"    {declaration} /* {commented(member.name)} */")
        end = member.offset + member.values.nbytes
    lines.append(f"    uint8_t spare[{weights.nbytes - end}]; /* vector loads may reach this */")
    return filled(
        "weights.h",
        name,
        members="\n".join(lines),
        is_bytes=is_bytes,
        identity=identity and f"    {{{', '.join(map(str, identity))}}}",
        identity_bytes=len(identity),
    )


def _identity(code: Iterable[str]) -> bytes:
    """Comments and operators' labels are left out: a retrained model may have other names."""
    text = "\0".join(_NOT_CODE.sub("", each) for each in code)
    return hashlib.sha256(text.encode()).digest()[:_IDENTITY_BYTES]


def _source(name: str, weights: Weights, section: str | None) -> str:
    lines = []
    for member in weights.members:
        lines.append(f"    .c{member.index} = {{ /* {commented(member.name)} */")
        lines += [*array_lines(stored(member.values)[1]), "    },"]
    members = "\n".join([*lines, "    .spare = {0},"])
    return filled("weights.c", name, alignment=ALIGNMENT, members=members, section=section)

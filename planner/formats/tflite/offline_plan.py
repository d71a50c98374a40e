"""The metadata that carries an offline plan, and says which kernels it is safe with."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from planner.formats.tflite.file import TfliteFile, text
from planner.formats.tflite.flatbuffer import CorruptError, Table

ONLINE = -1
"""In place of an offset: TFLM places the tensor, or it needs no place."""

PLAN_ENTRY = "OfflineMemoryAllocation"
TARGET_ENTRY = "arena-planner"

REFERENCE_ONLY = (
    "Run this model only with TensorFlow Lite Micro's reference kernels. Its plan lets "
    "convolutions, pooling and padding write over their own input, which is safe only in the "
    "order that those kernels work in. CMSIS-NN, ESP-NN and other optimised kernels work in "
    "another order, and give wrong results without any error."
)

_HEADER_WORDS = 3
_VERSION = 1


def offline_offsets(file: TfliteFile) -> list[list[int]] | None:
    """For each subgraph, the offset of each tensor, if the file has a plan."""
    if PLAN_ENTRY not in file.metadata:
        return None
    data, counts = file.metadata[PLAN_ENTRY], [len(each.tensors) for each in file.subgraphs]
    words = np.frombuffer(data, "<i4", len(data) // 4).tolist()
    offsets = words[_HEADER_WORDS:][: sum(counts)]
    if words[2:3] != [sum(counts)] or len(offsets) < sum(counts) or min([0, *offsets]) < ONLINE:
        raise CorruptError(f"its {PLAN_ENTRY} metadata doesn't give each tensor an offset")
    remaining = iter(offsets)
    return [list(islice(remaining, count)) for count in counts]


def planned_for(file: TfliteFile) -> str | None:
    """The target of the file's plan, if the plan is ours."""
    if PLAN_ENTRY not in file.metadata or TARGET_ENTRY not in file.metadata:
        return None
    return text(bytes(file.metadata[TARGET_ENTRY])).partition("\n")[0].removeprefix("target: ")


def is_foreign(file: TfliteFile) -> bool:
    """Whether the file has another tool's plan."""
    return PLAN_ENTRY in file.metadata and planned_for(file) is None


def with_plan(model: Table, offsets: Sequence[Sequence[int]], target: str) -> Table:
    flat = [offset for subgraph in offsets for offset in subgraph]
    words = np.array([_VERSION, len(offsets), len(flat), *flat], "<i4")
    note = f"target: {target}\n" + (f"{REFERENCE_ONLY}\n" if target == "tflm-reference" else "")
    return _with_entries(model, {PLAN_ENTRY: words.tobytes(), TARGET_ENTRY: note.encode()})


def without_plan(model: Table) -> Table:
    return _with_entries(model, {})


def _with_entries(model: Table, entries: Mapping[str, bytes]) -> Table:
    """The model with these entries in place of any earlier plan's, whose buffers they reuse."""
    kept = [each for each in model.metadata if text(each.name) not in (PLAN_ENTRY, TARGET_ENTRY)]
    in_use = {0, *model.metadata_buffer, *(each.buffer for each in kept)}
    in_use.update(tensor.buffer for each in model.subgraphs for tensor in each.tensors)
    freed = sorted({each.buffer for each in model.metadata} - in_use)
    buffers = list(model.buffers)
    for index in freed:
        buffers[index] = Table("Buffer")
    for name, content in entries.items():
        index = freed.pop(0) if freed else len(buffers)
        buffers[index : index + 1] = [Table("Buffer", data=np.frombuffer(content, np.uint8))]
        kept.append(Table("Metadata", name=name.encode(), buffer=index))
    return model.changed(buffers=buffers, metadata=kept or None)

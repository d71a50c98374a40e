"""Where a run enters a TFLite file: the signature's subgraph, and the shapes of its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass

from ir.dims import Dim, Shape
from ir.errors import InputError
from ir.names import brief, did_you_mean
from planner.formats.tflite.file import TfliteFile, tensor_name, text
from planner.frontends.open_dims import check_dims, unnamed_dim

BATCH = "batch"


@dataclass(frozen=True)
class EntryPoint:
    subgraph: int
    shapes: tuple[Shape, ...]
    notes: tuple[str, ...] = ()


def find_entry(file: TfliteFile, signature: str | None, dims: Mapping[str, Dim]) -> EntryPoint:
    number, notes = signature_subgraph(file, signature), []
    names = {text(each.signature_key): each.subgraph_index for each in file.model.signature_defs}
    if signature is None and set(names.values()) - {number}:
        first = next((name for name in names if names[name] == number), "its first subgraph")
        notes.append(
            f"The model has several signatures: {', '.join(names)}. This is a plan for {first}. "
            "Choose one with --signature."
        )
    shapes, defaults = _input_shapes(file, number, dims)
    for name, size in defaults.items():
        notes.append(
            f"The model leaves its dimension {name} open, and is planned for {size}. "
            f"Give another size with --dim {name}=N."
        )
    return EntryPoint(number, shapes, tuple(notes))


def signature_subgraph(file: TfliteFile, signature: str | None) -> int:
    """Without a signature it is the first, as in both interpreters."""
    names = {text(each.signature_key): each.subgraph_index for each in file.model.signature_defs}
    if signature is None or signature in names:
        return 0 if signature is None else int(names[signature])
    real = f"It has: {', '.join(names)}." if names else "It has none: leave out --signature."
    raise InputError(
        f"the model has no signature named {signature}.{did_you_mean(signature, names)} {real}"
    )


def _input_shapes(
    file: TfliteFile, number: int, dims: Mapping[str, Dim]
) -> tuple[tuple[Shape, ...], dict[str, int]]:
    """Also the open dimensions that were not given, and took the size that the file holds.

    A 1 there is only a placeholder. That suits a batch, but would plan an image of one pixel.
    """
    subgraph = file.subgraphs[number]
    signatures = (each for each in file.model.signature_defs if each.subgraph_index == number)
    short = {given.tensor_index: text(given.name) for each in signatures for given in each.inputs}
    shapes, known, needed, defaults = [], {}, {}, {}
    for index in subgraph.inputs:
        table = subgraph.tensors[index]
        label, shape = tensor_name(table, index), list(table.shape)
        for axis, (size, sign) in enumerate(zip(shape, table.shape_signature, strict=False)):
            if sign != -1:
                continue
            own = unnamed_dim(short.get(index) or label, axis)
            is_batch = axis == 0 and len(shape) > 1
            name = BATCH if is_batch and own not in dims else own
            known.update(dict.fromkeys((BATCH, own) if is_batch else (own,)))
            if name in dims:
                shape[axis] = dims[name]
            elif is_batch or size > 1:
                defaults[name] = size
            else:
                needed[name] = f"axis {axis} of {brief(label)}"
        shapes.append(tuple(shape))
    check_dims(dims, known, needed)
    return tuple(shapes), defaults
